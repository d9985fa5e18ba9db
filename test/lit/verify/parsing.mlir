// RUN: pypto-opt %s --split-input-file --verify-diagnostics

func.func @misspelt_op(%u8: !vf.reg<ui8>, %n: i64) {
  // expected-error @+1 {{unknown op 'vf.shift_lft'; did you mean 'vf.shift_left'?}}
  %r = vf.shift_lft %u8, %n : !vf.reg<ui8>
  func.return
}

// -----

func.func @misspelt_generic_op() {
  // expected-error @+1 {{did you mean 'pl.barrier'?}}
  "pl.barier"() : () -> ()
  func.return
}

// -----

func.func @misspelt_keyword() {
  // expected-error @+1 {{did you mean 'vl8'?}}
  %r = vf.create_mask pattern(vl_8) : !vf.mask<b8>
  func.return
}

// -----

func.func @misspelt_option(%u8: !vf.reg<ui8>) {
  // expected-error @+1 {{'vf.add' takes no option 'merging' here; did you mean 'merge'?}}
  %r = vf.add %u8, %u8 merging(%u8) : !vf.reg<ui8>
  func.return
}

// -----

func.func @misspelt_last_option(%tile: !pl.tile<2x64xf32, vec>, %x: !pl.tensor<?x64xf32>, %n: i64) {
  // expected-error @+1 {{'pl.load' takes no option 'ordr' here; did you mean 'order'?}}
  pl.load %tile, %x[%n, %n] ordr([0, 1])
  func.return
}

// -----

func.func @type_left_out(%u8: !vf.reg<ui8>) {
  // expected-error @+1 {{and the result type or an option (mask, merge)}}
  %r = vf.not %u8
  func.return
}

// -----

func.func @operand_left_out(%u8: !vf.reg<ui8>) {
  // expected-error @+1 {{and the operand 'rhs' of 'vf.and'}}
  %r = vf.and %u8 : !vf.reg<ui8>
  func.return
}

// -----

func.func @literal_operand(%u8: !vf.reg<ui8>) {
  // expected-error @+1 {{expected an operand}}
  %r = vf.shift_left %u8, 3 : !vf.reg<ui8>
  func.return
}

// -----

func.func @two_result_types(%u8: !vf.reg<ui8>) {
  // expected-error @+1 {{'vf.not' has 1 result(s)}}
  %r = vf.not %u8 : !vf.reg<ui8>, i64
  func.return
}

// -----

func.func @use_before_definition() {
  // expected-error @+1 {{%later is not defined at this point}}
  %r = vf.not %later : !vf.reg<ui8>
  %later = pl.zero : !vf.reg<ui8>
  func.return
}

// -----

func.func @upstream_use_before_definition(%n: i64) {
  // expected-error @+1 {{%later is not defined at this point}}
  %r = arith.addi %later, %n : i64
  %later = pl.zero : i64
  func.return
}

// -----

func.func @upstream_use_without_definition(%n: i64) {
  // expected-error @+1 {{%never}}
  %r = arith.addi %n, %never : i64
  func.return
}

// -----

pl.kernel @use_outside_region(%n: i64) {
  pl.scope "a" {
    %inner = pl.zero : i64
  }
  // expected-error @+1 {{%inner is not defined at this point}}
  pl.check_index %inner, %n
}

// -----

%n = arith.constant 1 : i64
pl.kernel @use_across_functions() {
  // expected-error @+1 {{operand 0 of 'pl.check_index' is not defined before this use}}
  pl.check_index %n, %n
}

// -----

func.func @early_terminator() {
  // expected-error @+1 {{'func.return' must be the last op of its block}}
  func.return
  func.return
}

// -----

// expected-error @+1 {{a block of 'func.func' does not end with a terminator}}
func.func @terminator_left_out() {
  pl.barrier pipe(all)
}

// -----

func.func @unknown_predicate(%n: i64) {
  // expected-error @+1 {{expected one of eq, ne, slt}}
  %r = arith.cmpi less, %n, %n : i64
  func.return
}

// -----

func.func @predicate_out_of_range(%n: i64) {
  // expected-error @+1 {{has no predicate 10}}
  %r = "arith.cmpi"(%n, %n) <{predicate = 10 : i64}> : (i64, i64) -> i1
  func.return
}

// -----

func.func @compare_to_integer(%n: i64) {
  // expected-error @+1 {{gives i1}}
  %r = "arith.cmpi"(%n, %n) <{predicate = 0 : i64}> : (i64, i64) -> i64
  func.return
}

// -----

func.func @select_by_integer(%word: i32, %n: i64) {
  // expected-error @+1 {{cannot choose by i32}}
  %r = arith.select %word, %n, %n : i32, i64
  func.return
}

// -----

func.func @extension_that_narrows(%n: i64) {
  // expected-error @+1 {{'arith.extsi' cannot turn i64 into i32}}
  %r = arith.extsi %n : i64 to i32
  func.return
}

// -----

func.func @truncation_that_widens(%word: i32) {
  // expected-error @+1 {{'arith.trunci' cannot turn i32 into i64}}
  %r = arith.trunci %word : i32 to i64
  func.return
}

// -----

func.func @extension_to_float(%flag: i1) {
  // expected-error @+1 {{'arith.extui' cannot turn i1 into f32}}
  %r = arith.extui %flag : i1 to f32
  func.return
}

// -----

pl.kernel @string_left_open() {
  // expected-error @+1 {{before closing string literal}}
  pl.printf [] format("xDSL's lexer would try every way to split this line)
}

// -----

// expected-error @+1 {{an integer has at most 4096 bits}}
%huge = arith.constant 1 : i99999999999

// -----

// expected-error @+1 {{a dense constant has at most 65536 elements}}
%huge = arith.constant dense<0> : vector<9999999999xi64>

// -----

#a = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
#b = [#a, #a, #a, #a, #a, #a, #a, #a, #a, #a]
#c = [#b, #b, #b, #b, #b, #b, #b, #b, #b, #b]
#d = [#c, #c, #c, #c, #c, #c, #c, #c, #c, #c]
#e = [#d, #d, #d, #d, #d, #d, #d, #d, #d, #d]
// expected-error @+1 {{an alias may stand for at most 1048576 characters}}
#f = [#e, #e, #e, #e, #e, #e, #e, #e, #e, #e]

// -----

// expected-error @+1 {{'builtin.module' is malformed}}
"builtin.module"() : () -> ()

// -----

// expected-error @+1 {{a module takes no block arguments}}
"builtin.module"() ({ ^entry(%n: i64): pl.kernel @k() { } }) : () -> ()
