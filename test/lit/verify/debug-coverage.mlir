// RUN: pypto-opt %s --split-input-file --verify-diagnostics

pl.vector_function @negative_edge() {
  // expected-error @+1 {{has the edge -1; edges are numbered from 0}}
  debug.cover edge(-1)
}
