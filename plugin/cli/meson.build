# An installed command finds the library from where it is, so that the prefix can be moved.
libdir_from_bindir = get_option('libdir')
foreach folder : get_option('bindir').split('/')
  libdir_from_bindir = '..' / libdir_from_bindir
endforeach

# What the unit tests reach as well as the command.
lampo_cli = static_library('lampo-cli',
                           'bench.c',
                           'bench/api.c',
                           'bench/data.c',
                           'bench/export.c',
                           'bench/figures.c',
                           'bench/fused.c',
  'bench/grouped.c',
                           'bench/operations.c',
                           'bench/options.c',
                           'bench/plan.c',
                           'bench/rank.c',
                           'bench/stopwatch.c',
                           'bench/table.c',
                           'bench/types.c',
                           'bench/watcher.c',
                           'cli.c',
                           'crossover.c',
                           'info.c',
                           'library.c',
                           'run.c',
                           'survey.c',
                           'tune.c',
                           c_args: '-DLAMPO_LIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
                           include_directories: lampo_includes,
                           dependencies: [host_deps, cc.find_library('m')],
                           link_with: lampo_base)
cli_main = files('main.c')
