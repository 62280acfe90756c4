"""From a graph to first drafts of kernels. A tensor is a formula for its elements until it is needed in memory."""
