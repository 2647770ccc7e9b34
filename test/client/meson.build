harness_deps = [host_deps, cmocka, sim_cuda, sim_nccl, cc.find_library('m')]
harness = static_library('harness',
                         'harness/buffer.c', 'harness/call.c', 'harness/checks.c', 'harness/job.c',
                         'harness/rank.c', 'harness/stream.c', 'harness/values.c',
                         include_directories: lampo_includes,
                         dependencies: harness_deps)

# The harness preloads liblampo.so into the ranks by itself.
client_harness = declare_dependency(link_with: harness,
                                    include_directories: [lampo_includes, include_directories('.')],
                                    dependencies: harness_deps)
client_depends = [liblampo, sim_libs]
sim_client_env = environment()
sim_client_env.prepend('LD_LIBRARY_PATH', sim_dir)

client = executable('client',
                    'abort.c', 'allocators.c', 'api.c', 'arguments.c', 'client.c', 'collectives.c',
                    'families.c', 'graphs.c', 'groups.c', 'lifecycle.c', 'messages.c',
                    'neighbours.c', 'norm.c', 'order.c', 'random.c', 'reference.c', 'settings.c',
                    'sharing.c', 'strided.c',
                    dependencies: client_harness)

foreach topic : ['collectives', 'api', 'random', 'settings', 'messages', 'abort', 'lifecycle',
                 'order', 'groups', 'sharing', 'graphs', 'arguments', 'families', 'reference']
  test(topic, client, args: topic + '_*', suite: 'sim', env: sim_client_env,
       depends: client_depends, timeout: 600)
  test(topic + '-gpu', client, args: topic + '_*', suite: 'gpu', depends: liblampo,
       is_parallel: false, timeout: 600)
endforeach
