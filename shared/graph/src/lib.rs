//! Plans, operations and their results, and the execution graph.
