route_sources = files(
  'call.c',
  'grid.c',
  'layout.c',
  'list.c',
  'route.c',
  'strided.c',
)
