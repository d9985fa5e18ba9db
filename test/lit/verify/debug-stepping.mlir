// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.vector_function @negative_statement() {
  // expected-error @+1 {{has the number -1, which must be 0 or more}}
  debug.statement number(-1)
}

// -----

pl.vector_function @negative_word(%value: i64) {
  // expected-error @+1 {{has the word -2, which must be 0 or more}}
  debug.spill %value word(-2)
}
