// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.vector_function @odd_lane_count() {
  // expected-error @+1 {{needs 32, 64, 128 or 256 lanes, not 48}}
  check.track_lanes slot(0) lanes(48)
}

// -----

pl.vector_function @mask_of_other_lanes(%mask: !vf.mask<b16>) {
  // expected-error @+1 {{needs a b32 mask, but got b16}}
  check.reduced_lanes active(%mask) slot(0) lanes(64) label("vf.reduce_sum")
}
