"""Names that some target has taken. One list serves all, so that they rename alike."""

import re

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq

    global local constant generic kernel read_only write_only read_write uniform pipe quad complex
    imaginary vec_step addrspace_cast

    device thread threadgroup threadgroup_imageblock object_data ray_data vertex fragment coherent
"""

# What emitted text may mention in any function, and so a variable must not hide.
_VOCABULARY = """
    threadIdx blockIdx blockDim gridDim warpSize dim3 llabs printf
    get_global_id get_global_size get_local_id get_local_size get_group_id get_num_groups barrier
    threadgroup_barrier mem_flags memory_order_relaxed precise metal sycl std
    get_sub_group_id get_sub_group_local_id get_max_sub_group_size get_sub_group_size
    simdgroup_barrier simd_vote atomic_thread_fence memory_order_seq_cst thread_scope_device
    float8_e4m3fn_bits float8_e5m2_bits float16_bits bfloat16_bits hip_bfloat16
"""

_MACROS = """
    assert errno linux unix i386 offsetof stdin stdout stderr math_errhandling kernel_exec
    MAXBFLOAT MAXDOUBLE is_function_constant_defined
    I NAN INFINITY MAXFLOAT MAXHALF NULL EOF WEOF BUFSIZ NDEBUG NZERO CSIGNAL NFDBITS
    BIG_ENDIAN LITTLE_ENDIAN PDP_ENDIAN BYTE_ORDER DECIMAL_DIG EXIT_FAILURE EXIT_SUCCESS
    CLOCKS_PER_SEC TIME_UTC TIMER_ABSTIME MATH_ERRNO MATH_ERREXCEPT L_tmpnam L_ctermid L_cuserid
    P_tmpdir MAX_CANON MAX_INPUT PIPE_BUF MAX_WORK_DIM
    WNOHANG WUNTRACED WSTOPPED WEXITED WCONTINUED WNOWAIT
"""

_ERROR_NUMBERS = """
    2BIG ACCES ADDRINUSE ADDRNOTAVAIL ADV AFNOSUPPORT AGAIN ALREADY BADE BADF BADFD BADMSG BADR
    BADRQC BADSLT BFONT BUSY CANCELED CHILD CHRNG COMM CONNABORTED CONNREFUSED CONNRESET DEADLK
    DEADLOCK DESTADDRREQ DOM DOTDOT DQUOT EXIST FAULT FBIG HOSTDOWN HOSTUNREACH HWPOISON IDRM ILSEQ
    INPROGRESS INTR INVAL IO ISCONN ISDIR ISNAM KEYEXPIRED KEYREJECTED KEYREVOKED L2HLT L2NSYNC
    L3HLT L3RST LIBACC LIBBAD LIBEXEC LIBMAX LIBSCN LNRNG LOOP MEDIUMTYPE MFILE MLINK MSGSIZE
    MULTIHOP NAMETOOLONG NAVAIL NETDOWN NETRESET NETUNREACH NFILE NOANO NOBUFS NOCSI NODATA NODEV
    NOENT NOEXEC NOKEY NOLCK NOLINK NOMEDIUM NOMEM NOMSG NONET NOPKG NOPROTOOPT NOSPC NOSR NOSTR
    NOSYS NOTBLK NOTCONN NOTDIR NOTEMPTY NOTNAM NOTRECOVERABLE NOTSOCK NOTSUP NOTTY NOTUNIQ NXIO
    OPNOTSUPP OVERFLOW OWNERDEAD PERM PFNOSUPPORT PIPE PROTO PROTONOSUPPORT PROTOTYPE RANGE REMCHG
    REMOTE REMOTEIO RESTART RFKILL ROFS SHUTDOWN SOCKTNOSUPPORT SPIPE SRCH SRMNT STALE STRPIPE TIME
    TIMEDOUT TOOMANYREFS TXTBSY UCLEAN UNATCH USERS WOULDBLOCK XDEV XFULL
"""

_ANYWHERE = frozenset(
    [*f"{_KEYWORDS} {_VOCABULARY} {_MACROS}".split(), *(f"E{e}" for e in _ERROR_NUMBERS.split())]
)

_ANYWHERE_PATTERN = re.compile(
    r"""
    (packed_)?(bool|u?char|u?short|u?int|u?long|u?longlong|u?llong|half|bfloat|float|double)
        (1|8|16|(2|3|4)(x(2|3|4|8|16))?)?
    | (half|float|double)(8|16)x(2|3|4|8|16)
    | (size|ptrdiff|u?intptr|u?int(8|16|32|64)|event|sampler|queue|ndrange|clk_event|reserve_id
        |image[123]d\w*)_t
    | as_(type|u?char|u?short|u?int|u?long|half|float|double)
    | sub_group_\w+ | atom_(add|sub|min|max|and|or|xor|xchg|cmpxchg)
    | v(load|store)(_half)?\d*(_rte)? | make_(u?int|float|double)[234]
    | simd_(shuffle\w*|ballot|sum|product|min|max|and|or|xor|prefix_\w+)
    | atomic(Add|Sub|Min|Max|And|Or|Xor|Exch|CAS)
    | atomic_(add|sub|min|max|and|or|xor|xchg|cmpxchg|int|uint|ulong|float|\w+_explicit)
    | M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)(_[FH]|_BF|[fl]\w*)?
    | (FLT|BFLT|DBL|LDBL|HALF)_(MAX|MIN|EPSILON|DIG|RADIX|ROUNDS|(MAX|MIN|MANT|TRUE|EVAL|HAS|DECIMAL
        |NORM)_\w+)
    | ([SUW]?CHAR|U?SHRT|U?INT\d*|U?L?LONG|U?LONG_LONG|U?INT(PTR|MAX|_FAST\d+|_LEAST\d+)|PTRDIFF
        |S?SIZE|WINT|WORD|BOOL|SIG_ATOMIC)_(MAX|MIN|BIT|WIDTH)
    | (RAND|PATH|NAME|LINE|TMP|FILENAME|FOPEN|IOV|NGROUPS|MB_LEN|MB_CUR|HOST_NAME|RTSIG)_MAX
    | HUGE_VAL\w* | SNAN\w* | SEEK_(SET|CUR|END|DATA|HOLE)
    | FP_(NAN|INFINITE|ZERO|SUBNORMAL|NORMAL|[IL]LOGB\w+|FAST_\w+|INT_\w+)
    | (CLK|CL|cl_khr|cl_intel|cl_amd|cl_ext|_cl|POCL|SYCL|CUDART|CUDA|HIP|METAL|PTHREAD|ATOMIC|LC
        |CLOCK|SCHED|CLONE|UR|STATX|XATTR|UTIME|RENAME|(ONE|TWO|THREE)_ARGS?)_\w+
    | (ADJ|MOD)_(OFFSET\w*|FREQUENCY|STATUS|MICRO|NANO|TAI|TICK|TIMECONST|\w+ERROR|CLK[AB])
    | FE_(INEXACT|INVALID|DIVBYZERO|(OVER|UNDER)FLOW|(UP|DOWN)WARD|TO\w+|DFL_\w+|ALL_EXCEPT)
    | BC_(BASE|DIM|SCALE|STRING)_MAX | NL_[A-Z]+MAX | STA_[A-Z]+ | S_I(F[A-Z]+|[RWX](USR|GRP|OTH))
    | (CPU|FD)_SETSIZE | (FP|INTEGER|SIGNED|UNSIGNED)_TYPES | st_[acm]time | sched_priority
    """,
    re.VERBOSE,
)

# C's mathematics, which also comes with the suffixes `f` and `l`.
_MATHEMATICS = """
    acos acosh acospi asin asinh asinpi atan atan2 atan2pi atanh atanpi cbrt ceil copysign cos cosh
    cospi drem erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 fabs fdim fdivide finite floor
    fma fmax fmin fmod frexp gamma hypot ilogb isinf isnan j0 j1 jn ldexp lgamma llrint llround log
    log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nextdown nexttoward nextup norm
    norm3d norm4d normcdf normcdfinv pow pow10 powi rcbrt remainder remquo rhypot rint rnorm rnorm3d
    rnorm4d round roundeven rsqrt scalb scalbln scalbn significand sin sincos sincospi sinh sinpi
    sqrt tan tanh tanpi tgamma trunc y0 y1 yn cyl_bessel_i0 cyl_bessel_i1 fadd fsub fmul fdiv
    cabs carg cimag conj creal cexp clog cpow csqrt csin ccos ctan cproj canonicalize
"""

# Other functions, types and objects that a vendor's headers declare at file scope.
_LIBRARY = """
    lgamma_r lgammaf_r
    main abort abs access alarm alloca atexit atof atoi atol basename bcmp bcopy bsearch bzero
    calloc clock clock64 clone close difftime div drand48 dup exit ffs fflush FILE fork fprintf free
    getc getchar getenv gets index isalnum isalpha isascii isblank iscntrl isdigit isgraph islower
    isprint ispunct isspace isupper isxdigit labs ldiv link lldiv malloc memchr memcmp memcpy
    memmove memset nice open pause putc putchar puts qsort rand random read realloc remove
    rename rewind rindex scanf signal signgam sleep sprintf srand strcat strchr strcmp strcpy strlen
    strncmp strstr swab sync system time timespec timeval timezone daylight tm toascii tolower
    toupper truncate write umin umax llmin llmax ullmin ullmax
    stat ctime gmtime mktime localtime getline gettext getw putw fopen fclose fread fwrite fseek
    ftell mkdir chmod umask obstack initstate setstate srandom strtok strtod strtol issubnormal

    abs_diff add_sat all any bitselect clamp clz cross ctz degrees distance dot fast_distance
    fast_length fast_normalize fpclassify fract hadd isequal isfinite isgreater isgreaterequal
    isless islessequal islessgreater isnormal isnotequal isordered isunordered length lgamma_r mad
    mad24 mad_hi mad_sat max maxmag mem_fence min minmag mix mul24 mul_hi normalize popcount pown
    powr prefetch radians read_mem_fence rhadd rootn rotate select shuffle shuffle2 sign signbit
    smoothstep step sub_sat to_global to_local to_private upsample wait_group_events write_mem_fence
"""

# What `using namespace metal` brings, and so would make ambiguous. `transpose` is in metal.py.
_METAL = """
    absdiff addsat determinant distance_squared divide extract_bits faceforward fmax3 fmedian3 fmin3
    insert_bits length_squared madhi madsat max3 median3 min3 mulhi reflect refract reverse_bits
    saturate subsat interleave deinterleave dfdx dfdy fwidth discard_fragment

    array array_ref make_array_ref vec packed_vec matrix atomic numeric_limits simd fast raytracing
    extents dextents dynamic_extent tensor cooperative_tensor tensor_handle tensor_inline
    tensor_offset execution_thread execution_simdgroup execution_simdgroups execution_threadgroup

    texture access sampler coord address s_address t_address r_address filter mag_filter min_filter
    mip_filter compare_func border_color lod_clamp max_anisotropy reduction bias level gradient2d
    gradient3d gradientcube min_lod_clamp component sparse_color interpolant interpolation
    mesh mesh_grid_properties topology patch_control_point primitive_type cull_mode winding
    triangle_fill_mode depth_clip_mode command_buffer compute_command render_command
    compute_pipeline_state render_pipeline_state depth_stencil_state visible_function_table
    rasterization_rate_map_data rasterization_rate_map_decoder make_uniform os_log os_log_default
"""

_AT_FILE_SCOPE = frozenset(
    [
        *f"{_LIBRARY} {_METAL}".split(),
        *(name + end for name in _MATHEMATICS.split() for end in ("", "f", "l")),
    ]
)

_AT_FILE_SCOPE_PATTERN = re.compile(
    r"""
    (native|half)_(cos|divide|exp|exp2|exp10|log|log2|log10|powr|recip|rsqrt|sin|sqrt|tan)
    | (convert|as|make)_(u?char|u?short|u?int|u?long|u?longlong|half|float|double)\d*(_sat|_rt\w)*
    | v(load|store)a?(_half)?\d* | (read|write)_image\w+ | (cuda|hip)[A-Z]\w+
    | (work_group|sub_group|async_work_group|simd|quad|memory_order|memory_scope|get_image)_\w+
    | get_(work_dim|global_offset|(global|local)_linear_id|\w*sub_group\w*|fence)
    | atom(ic)?_(add|sub|min|max|and|or|xor|xchg|cmpxchg|inc|dec|init|load|store|exchange|flag|bool
        |long|ulong|double|fetch_\w+) | atomic(Inc|Dec)
    | (texture|depth)([123]d|cube)(_ms)?(_array)? | texture_buffer | imageblock(_\w+)?
    | (simdgroup|make_filled_simdgroup|memory_coherence|memory_order|thread_scope)(_\w+)?
    | s?r(g|gba)?(8|16)[su]norm | rgb10a2 | rg11b10f | rgb9e5 | (un)?pack_\w*([su]norm\d|srgb)\w*
    | get_(num_samples|sample_position) | is_null_\w+
    | (is_(same|void|array|enum|union|class|function|pointer|reference|arithmetic|integral|scalar
        |floating_point|fundamental|object|compound|const|volatile|signed|unsigned|empty|pod|trivial
        |abstract|final|convertible|base_of|vector|matrix|[lr]value_reference|\w*constructible)
        |(add|remove)_(const|volatile|cv|cvref|pointer|([lr]value_)?reference|extent|addrspace)
        |make_((un)?signed|scalar|void)|enable_if|conditional|conjunction|disjunction|negation
        |decay|extent|rank|alignment_of|common_type|underlying_type|vec_elements)(_[tv])?
    | (true|false)_type | (bool|integral)_constant | void_t | nullptr_t | declval
    | nv_(half|bfloat16)2? | nvcuda
    | h2?(sqrt|rsqrt|rcp|log|log2|log10|exp|exp2|exp10|cos|sin|tanh|trunc|ceil|floor|rint)
    | (clock|time|div|off|mode|key|id|pid|dev|float|double)_t
    """,
    re.VERBOSE,
)


def is_reserved(name: str, file_scope: bool) -> bool:
    """A trailing underscore frees any name."""
    if name.endswith("_"):
        return False
    if name in _ANYWHERE or _ANYWHERE_PATTERN.fullmatch(name):
        return True
    return file_scope and (name in _AT_FILE_SCOPE or bool(_AT_FILE_SCOPE_PATTERN.fullmatch(name)))
