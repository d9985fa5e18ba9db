// RUN: pypto-opt %s --split-input-file --verify-diagnostics

// expected-error @+3 {{targets 'a2'}}
// expected-note @+3 {{called from here}}
// expected-note @+3 {{called from here}}
pl.kernel @inlined_twice() arch("a2") {
} loc(callsite("k.py":6:1 at callsite("k.py":7:1 at "k.py":8:1)))

// -----

// A piece that expects no note need not name them.
// expected-error @+1 {{targets 'a2'}}
pl.kernel @notes_left_out() arch("a2") {} loc(callsite("k.py":13:1 at "k.py":1:1))
