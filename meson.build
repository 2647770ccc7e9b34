project('lampo', 'c',
        version: '0.1.0',
        meson_version: '>=1.0',
        default_options: ['c_std=c11', 'cpp_std=c++17', 'buildtype=debugoptimized',
                          'warning_level=2'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DLAMPO_VERSION="@0@"'.format(meson.project_version()),
                      language: 'c')

if get_option('wheel')
  # pip has put the pinned toolkit and NCCL into the Python that runs this build.
  python = import('python').find_installation(pure: false)
  find_package = 'import importlib, sys; print(importlib.import_module(sys.argv[1]).__path__[0])'
  cuda_home = run_command(python, '-c', find_package, 'nvidia.cu13', check: true).stdout().strip()
  nccl_home = run_command(python, '-c', find_package, 'nvidia.nccl', check: true).stdout().strip()
  nccl_include = nccl_home / 'include'

  # Everything goes into the package, where each product finds the others beside it.
  lib_dir = python.get_install_dir() / 'lampo'
  bin_dir = lib_dir
  include_dir = lib_dir / 'include'
  install_subdir('plugin/python/lampo', install_dir: python.get_install_dir(),
                 exclude_directories: '__pycache__')
else
  cuda_home = get_option('toolkit')
  nccl_include = get_option('nccl_include')
  lib_dir = get_option('libdir')
  bin_dir = get_option('bindir')
  include_dir = get_option('includedir')
endif
assert(import('fs').is_file(nccl_include / 'nccl.h'),
       '-Dnccl_include must name a folder that holds nccl.h. scripts/build downloads one.')

# NCCL's folder comes first: some toolkits carry an older nccl.h.
nvidia_headers = declare_dependency(compile_args: ['-isystem' + nccl_include,
                                                   '-isystem' + cuda_home / 'include'])
host_deps = [nvidia_headers, dependency('threads'), dependency('dl')]
lampo_includes = include_directories('.', 'include', 'plugin')

subdir('kernels')
subdir('plugin')

# Hooks must outlive dlclose, and Lampo's own calls must not be interposed.
lampo_link_args = ['-Wl,-z,nodelete', '-Wl,-Bsymbolic']

# A call passes through many small functions, which the linker joins. The ways in stay apart,
# because that could rename what their assembly refers to.
ways_in = static_library('lampo-ways-in', ways_in_sources,
                         include_directories: lampo_includes,
                         dependencies: host_deps,
                         gnu_symbol_visibility: 'hidden',
                         pic: true)

# The products are defined here so that they land at the top of the build folder.
liblampo = shared_library('lampo', entry_sources, comm_sources, route_sources, fatbin_source,
                          include_directories: lampo_includes,
                          dependencies: host_deps,
                          link_whole: ways_in,
                          link_with: lampo_base,
                          gnu_symbol_visibility: 'hidden',
                          c_args: '-flto',
                          link_args: [lampo_link_args, '-flto',
                                      cc.get_supported_link_arguments('-flto=auto')],
                          install: true, install_dir: lib_dir)
net_plugin = shared_library('nccl-net-lampo', net_stub_source,
                            include_directories: lampo_includes,
                            dependencies: host_deps,
                            link_with: liblampo,
                            gnu_symbol_visibility: 'hidden',
                            link_args: lampo_link_args,
                            install_rpath: '$ORIGIN',
                            install: true, install_dir: lib_dir)
lampo_command = executable('lampo', cli_main,
                           include_directories: lampo_includes,
                           link_with: lampo_cli,
                           install: true, install_dir: bin_dir)
install_data('include/lampo.h', install_dir: include_dir)
if not get_option('wheel')
  import('pkgconfig').generate(liblampo, description: 'Faster small NCCL collectives')
endif

if get_option('tests')
  subdir('test')
endif
