"""Limits far above real use. Past one, compiling stops at once with a `CompileError`."""

BLOCK_DEPTH = 100  # nested statements; each `elif` counts as one
EXPRESSION_DEPTH = 200  # a chain such as `a + b - c + ...` counts as one
CHAIN_LENGTH = 4096  # its operators, with those of the chains that it is in
CALL_DEPTH = 32
TYPING_PASSES = 100  # a type takes one for each variable that a loop hands it back through
TUPLE_SIZES = 4  # that one assignment may have while its types settle
UNROLLED_ITEMS = 4096  # items of generators and unrolled loops, in all, in one function
TUPLE_ITEMS = 65_536  # numbers in one tuple
SMALL_ELEMENTS = 256  # in a small array
MATRIX_SIDE = 10  # for np.linalg, whose loops are all unrolled
SPECIALISED_HELPERS = 2048
CONSTANT_BITS = 4096  # of an integer while constants are folded
SHARED_BYTES = 256 * 1024  # in all, for a group
PRIVATE_BYTES = 64 * 1024  # in all, in one function
GROUP_ITEMS = 1024

# Not an error: past this many parameters from the host, a function computes the rest itself.
COMPUTED_NUMBERS = 256
WIDEST_ACCESS = 16  # bytes that a GPU loads or stores in one instruction
