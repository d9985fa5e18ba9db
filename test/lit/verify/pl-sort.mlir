// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.kernel @tail_without_tmp() {
  %a = pl.make_tile addr(0) : !pl.tile<1x40xf32, vec>
  %idx = pl.make_tile addr(256) : !pl.tile<1x40xui32, vec>
  pl.section vector {
    // expected-error @+1 {{got 40 valid columns in 'src'; pass 'tmp', or use a multiple of 32}}
    pl.sort32 %a, %a, %idx
  }
}

// -----

func.func @several_rows(%run: !pl.tile<1x256xf32, vec>, %f32: !pl.tile<8x64xf32, vec>) {
  // expected-error @+1 {{needs one row in 'src', but got [8, 64]}}
  pl.mrgsort %run, %f32 block_len(64)
  func.return
}

// -----

func.func @odd_block_len(%run: !pl.tile<1x256xf32, vec>) {
  // expected-error @+1 {{has block_len 32; use a positive multiple of 64}}
  pl.mrgsort %run, %run block_len(32)
  func.return
}

// -----

func.func @two_runs(%run: !pl.tile<1x256xf32, vec>) {
  // expected-error @+1 {{needs 4 runs of 128 elements, but 'src' has 256 columns}}
  pl.mrgsort %run, %run block_len(128)
  func.return
}

// -----

pl.kernel @five_runs() {
  %a = pl.make_tile addr(0) : !pl.tile<1x320xf32, vec>
  pl.section vector {
    // expected-error @+1 {{got 320 valid columns in 'src'; use 1 to 255 times 256}}
    pl.mrgsort %a, %a block_len(64)
  }
}

// -----

func.func @one_source(%run: !pl.tile<1x256xf32, vec>) {
  // expected-error @+1 {{merges 2 to 4 sources, not 1}}
  pl.mrgsort2 %run, %run[%run]
  func.return
}
