//! HCL syntax and the evaluation of expressions and bodies.
