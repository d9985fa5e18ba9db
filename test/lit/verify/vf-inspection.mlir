// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.vector_function @probe_of_three_lanes_under_a_count(%t: !pl.tile<8x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{'vf.probe' describes an access that no load or store makes}}
  vf.probe %t, %n count(%n) label("vf.store_unalign") lanes(3) unit(4) alignment(4) writes
}

// -----

pl.vector_function @probe_with_a_format_for_a_label(%t: !pl.tile<8x64xf32, vec>, %n: i64) {
  // expected-error @+1 {{'vf.probe' describes an access that no load or store makes}}
  vf.probe %t, %n label("{7}") lanes(64) unit(4) alignment(32)
}
