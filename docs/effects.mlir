// Forms of ops whose memory effects differ from those of their uses in test/compat and
// test/lit/syntax. generate.py lists the effects of all three.

!tile = !pl.tile<8x64xf32, vec>
!nibbles = !pl.tile<8x64xi4, vec>
!tensor = !pl.tensor<?x64xf32>
!job = !pl.struct<"Job", rows: 4xi64>

func.func @forms(%tile: !tile, %nibbles: !nibbles, %x: !tensor, %job: !job, %n: i64) {
  %element = pl.getval %tile[%n] : f32
  pl.init_output %x, %n, %n, %element direct
  pl.dump_data %tile[][]
  pl.store_tile %tile, %x[%n, %n] atomic
  %quotient = pl.floordiv %n, %n : i64
  %part = pl.slice %nibbles[%n, %n][%n, %n] : !nibbles
  pl.set_field %job, %n index(%n) field("rows")
  %no_tile = pl.zero : !tile
  %no_tensor = pl.zero : !tensor
  %no_job = pl.zero : !job
  func.return
}
