sim_dir = meson.current_build_dir()
sim_includes = include_directories('.', 'gpu', '../..')

sim_args = ['-ffp-contract=off', '-fno-strict-aliasing', '-fno-semantic-interposition']
sim_library = {'include_directories': sim_includes,
               'dependencies': [host_deps, cc.find_library('rt')]}

# ThreadSanitizer is for host code: kernels race by design. AddressSanitizer sees the kernels'
# accesses, but cannot follow a fiber from stack to stack.
sanitizers = get_option('b_sanitize')
small_frames = sanitizers == 'none' and get_option('optimization') in ['2', '3']
sim_driver_args = sim_args + ['-DSIM_STACK_KIB=' + (small_frames ? '8' : '64')]
if sanitizers == 'thread'
  sim_driver_args += '-fno-sanitize=thread'
elif sanitizers.contains('address')
  sim_driver_args += '--param=asan-stack=0'
endif
sim_exports = meson.current_source_dir() / 'driver/exports.map'

sim_cuda_library = shared_library('cuda',
    'driver/allocation.c', 'driver/bell.c', 'driver/calls.c', 'driver/capture.c', 'driver/copy.c',
    'driver/device.c', 'driver/engine.c', 'driver/event.c', 'driver/fault.c', 'driver/graph.c',
    'driver/machine.c', 'driver/mapping.c', 'driver/module.c', 'driver/multicast.c',
    'driver/replay.c', 'driver/shareable.c', 'driver/stream.c', 'driver/threads.c',
    'gpu/fabric.c', 'gpu/fiber.c', 'gpu/grid.c', 'gpu/kernels.cc', 'gpu/warp.c',
    # Full debug information would slow the kernels' compilation.
    c_args: sim_driver_args, cpp_args: sim_driver_args + ['-g1', '-fno-exceptions'],
    kwargs: sim_library, soversion: '1', link_depends: sim_exports,
    link_args: ['-Wl,-z,nodelete,-z,now,-Bsymbolic', '-Wl,--version-script=' + sim_exports])
sim_nvml_library = shared_library('nvidia-ml', 'nvml.c',
    kwargs: sim_library, soversion: '1', link_with: sim_cuda_library, link_args: '-Wl,-z,nodelete')
sim_nccl_library = shared_library('nccl',
    'nccl/arithmetic.cc', 'nccl/calls.c', 'nccl/collective.c', 'nccl/comm.c', 'nccl/create.c',
    'nccl/group.c', 'nccl/launch.c', 'nccl/meeting.c', 'nccl/misc.c', 'nccl/plan.c',
    'nccl/plugins.c',
    kwargs: sim_library, soversion: '2', link_with: sim_cuda_library, link_args: '-Wl,-z,nodelete',
    c_args: sim_args, cpp_args: sim_args, gnu_symbol_visibility: 'hidden')
sim_libs = [sim_cuda_library, sim_nvml_library, sim_nccl_library]

# Clients link by name, since link_with would leave an rpath that beats the real libraries.
sim_built = custom_target('sim-built', output: 'sim-built.h', depends: sim_libs,
                          command: ['touch', '@OUTPUT@'])
sim_link = ['-L' + sim_dir, '-Wl,-rpath-link,' + sim_dir]
sim_cuda = declare_dependency(sources: sim_built, link_args: sim_link + '-l:libcuda.so.1',
                              include_directories: '..')
sim_nccl = declare_dependency(sources: sim_built, link_args: sim_link + '-l:libnccl.so.2')

foreach name : ['memory', 'nccl', 'streams']
  test('simulator-' + name,
       executable('test-' + name, 'tests/' + name + '.c', 'tests/support.c',
                  include_directories: sim_includes,
                  dependencies: [host_deps, cmocka, sim_cuda, sim_nccl]),
       suite: 'sim', depends: sim_libs, env: {'LD_LIBRARY_PATH': sim_dir}, timeout: 120)
endforeach
