//! Evaluates modules, decides changes and builds the execution graph.
