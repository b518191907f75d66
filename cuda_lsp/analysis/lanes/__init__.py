"""Works out each lane's address by running a kernel's address arithmetic for a whole block.

What is not known before the launch is the same for all lanes: the block's index, and the arguments. Each such
value is marked as unknown, and stands for several samples at once. Every register is then a table of sample
by thread, and each instruction one array operation, however the compiler has rewritten the index. A figure
holds only if the samples agree on it, and the marks say which assumptions it rests on.

A value that was loaded from memory has no samples, so whatever is made from it is unknown.
"""
