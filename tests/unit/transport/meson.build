# Any module that writes can be put under this test; pair.h names the variables.
transport_contract = executable(
  'transport-contract',
  'contract.c',
  'pair.c',
  include_directories: public_include,
  dependencies: [criterion, libdl],
)
