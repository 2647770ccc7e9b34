setup_checks = static_library('setup-checks', 'choice.c', 'holdings.c',
                              dependencies: client_harness)
foreach name : ['choices', 'failures', 'holdings']
  test('setup_' + name, executable(name + '_test', name + '_test.c',
                                   link_with: setup_checks,
                                   dependencies: client_harness),
       suite: 'sim', env: sim_client_env, depends: client_depends, timeout: 120)
endforeach
