// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a tensor has at most 32 axes}}
func.func private @too_many_axes(!pl.tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>)

// -----

// expected-error @+1 {{a tensor's extent must be positive, not 0}}
func.func private @empty_axis(!pl.tensor<4x0xf32>)

// -----

// expected-error @+1 {{a tile's shape is two positive constants, not [64]}}
func.func private @tile_of_rank_one(!pl.tile<64xf32, vec>)

// -----

// expected-error @+1 {{a tile's shape is two positive constants}}
func.func private @dynamic_tile(!pl.tile<?x64xf32, vec>)

// -----

// expected-error @+1 {{a tile cannot live in DDR}}
func.func private @tile_in_ddr(!pl.tile<1x64xf32, ddr>)

// -----

// expected-error @+1 {{a tile cannot hold f64}}
func.func private @tile_of_f64(!pl.tile<1x64xf64, vec>)

// -----

// expected-error @+1 {{valid shape [2, 64] does not fit shape [1, 64]}}
func.func private @valid_shape_too_large(!pl.tile<1x64xf32, vec, valid_shape = [2, 64]>)

// -----

// expected-error @+1 {{compact is 0, 1 or 2, not 3}}
func.func private @unknown_compact(!pl.tile<1x64xf32, vec, compact = 3>)

// -----

// expected-error @+1 {{a tile of 262400 bytes exceeds the capacity of Vec, 262144 bytes}}
func.func private @tile_too_large(!pl.tile<1025x64xf32, vec>)

// -----

// expected-error @+1 {{a Vec tile is ND, DN, NZ or ZN, not ZZ}}
func.func private @cube_layout_in_vec(!pl.tile<16x16xf32, vec, layout = zz>)

// -----

// expected-error @+1 {{a row of this tile is 16 bytes, which is not 32-byte aligned; make its length a multiple of 8}}
func.func private @short_row(!pl.tile<2x4xf32, vec>)

// -----

// expected-error @+1 {{a column of this tile is 6 bytes}}
func.func private @short_column(!pl.tile<3x1xf16, vec>)

// -----

// expected-error @+1 {{a tile group's depth is 1 to 8192, not 0}}
func.func private @empty_group(!pl.tile_group<0, !pl.tile<2x64xf32, vec>>)

// -----

// expected-error @+1 {{pl.tile}}
func.func private @group_of_scalars(!pl.tile_group<2, i64>)

// -----

pl.kernel @type_at_end_of_line() {
  // expected-error @+1 {{a row of this tile is 16 bytes}}
  %t = pl.make_tile addr(0) : !pl.tile<2x4xf32, vec>
}

// -----

// expected-error @+1 {{and a memory space}}
func.func private @space_left_out(!pl.tile<1x64xf32>)

// -----

// expected-error @+1 {{expected one of valid_shape, layout, fractal, pad, compact}}
func.func private @unknown_tile_option(!pl.tile<1x64xf32, vec, padding = zero>)

// -----

// expected-error @+1 {{did you mean 'bf16'?}}
func.func private @misspelt_dtype(!pl.tensor<4xbfl16>)
