#include <strings.h>

#include "array/hdf5/library.h"

static bool describe_number(hid_t type, char kind, af_hdf5_item *item)
{
    H5T_order_t order = H5Tget_order(type);
    item->size = H5Tget_size(type);
    item->big_endian = order == H5T_ORDER_BE && item->size > 1;
    return (order == H5T_ORDER_LE || order == H5T_ORDER_BE) && H5Tget_offset(type) == 0 &&
           H5Tget_precision(type) == 8 * item->size &&
           af_dtype_find(kind, item->size, &item->dtype);
}

static bool describe_integer(hid_t type, af_hdf5_item *item)
{
    return H5Tget_class(type) == H5T_INTEGER &&
           describe_number(type, H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', item);
}

/* Only IEEE 754 layouts; bfloat16, for one, has the size of float16. */
static bool describe_float(hid_t type, af_hdf5_item *item)
{
    size_t sign_at, exponent_at, exponent_bits, mantissa_at, mantissa_bits;
    if (H5Tget_class(type) != H5T_FLOAT || !describe_number(type, 'f', item) ||
        H5Tget_fields(type, &sign_at, &exponent_at, &exponent_bits, &mantissa_at, &mantissa_bits) <
            0)
        return false;
    size_t ieee_exponent_bits = 2 + 3 * (size_t)__builtin_ctzl(item->size); /* 5, 8 or 11 */
    return exponent_bits == ieee_exponent_bits && sign_at == 8 * item->size - 1 &&
           exponent_at == sign_at - exponent_bits && mantissa_bits == exponent_at &&
           mantissa_at == 0 && H5Tget_ebias(type) == ((size_t)1 << (exponent_bits - 1)) - 1 &&
           H5Tget_norm(type) == H5T_NORM_IMPLIED;
}

static bool member_is_named(hid_t type, unsigned member, const char *name)
{
    char *actual = H5Tget_member_name(type, member);
    bool same = actual && strcasecmp(actual, name) == 0;
    H5free_memory(actual);
    return same;
}

/* h5py's booleans are the one-byte enumeration FALSE = 0, TRUE = 1. */
static bool describe_enumeration(af_hdf5_session *session, hid_t type, af_hdf5_item *item)
{
    if (!describe_integer(af_hdf5_hold(session, H5Tget_super(type)), item))
        return false;
    bool is_boolean = item->size == 1 && H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2;
    for (unsigned member = 0; member < 2 && is_boolean; member++) {
        uint8_t value;
        is_boolean = H5Tget_member_value(type, member, &value) >= 0 && value <= 1 &&
                     member_is_named(type, member, value ? "TRUE" : "FALSE");
    }
    if (is_boolean)
        item->dtype = ANNFEED_BOOL;
    return H5Tget_size(type) == item->size;
}

static bool has_complex_parts(hid_t type)
{
    return H5Tget_class(type) == H5T_COMPOUND && H5Tget_nmembers(type) == 2 &&
           member_is_named(type, 0, "r") && member_is_named(type, 1, "i");
}

static bool describe_complex(af_hdf5_session *session, hid_t type, af_hdf5_item *item)
{
    if (!has_complex_parts(type))
        return false;
    hid_t real = af_hdf5_hold(session, H5Tget_member_type(type, 0));
    hid_t imaginary = af_hdf5_hold(session, H5Tget_member_type(type, 1));
    if (!describe_float(real, item) || H5Tequal(real, imaginary) <= 0 ||
        H5Tget_member_offset(type, 0) != 0 || H5Tget_member_offset(type, 1) != item->size)
        return false;
    item->size *= 2;
    return H5Tget_size(type) == item->size && af_dtype_find('c', item->size, &item->dtype);
}

bool af_hdf5_describe_type(af_hdf5_session *session, hid_t type, af_hdf5_item *item)
{
    *item = (af_hdf5_item){0};
    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
        return describe_integer(type, item);
    case H5T_BITFIELD:
        return describe_number(type, 'u', item);
    case H5T_FLOAT:
        return describe_float(type, item);
    case H5T_ENUM:
        return describe_enumeration(session, type, item);
    case H5T_COMPOUND:
        return describe_complex(session, type, item);
    case H5T_STRING:
        item->dtype = ANNFEED_STRING;
        item->size = af_hdf5_stored_size(session, type);
        item->in_heap = H5Tis_variable_str(type) > 0;
        item->space_padded = H5Tget_strpad(type) == H5T_STR_SPACEPAD;
        return item->size > 0;
    default:
        return false;
    }
}

bool af_hdf5_is_long_double(af_hdf5_session *session, hid_t type)
{
    hid_t real =
        has_complex_parts(type) ? af_hdf5_hold(session, H5Tget_member_type(type, 0)) : type;
    return H5Tget_class(real) == H5T_FLOAT && H5Tget_size(real) > sizeof(double);
}

bool af_hdf5_is_record(af_hdf5_session *session, hid_t type)
{
    af_hdf5_item item;
    return H5Tget_class(type) == H5T_COMPOUND && !describe_complex(session, type, &item) &&
           !af_hdf5_is_long_double(session, type);
}

size_t af_hdf5_stored_offset(af_hdf5_session *session, hid_t record, size_t place)
{
    size_t stored = place;
    int count = H5Tget_nmembers(record);
    for (unsigned field = 0; (int)field < count; field++) {
        H5T_class_t kind = H5Tget_member_class(record, field);
        if (kind == H5T_INTEGER || kind == H5T_FLOAT ||
            H5Tget_member_offset(record, field) >= place)
            continue;
        hid_t type = af_hdf5_hold(session, H5Tget_member_type(record, field));
        stored += af_hdf5_stored_size(session, type) - H5Tget_size(type);
    }
    return stored;
}

size_t af_hdf5_stored_size(af_hdf5_session *session, hid_t type)
{
    H5T_class_t kind = H5Tget_class(type);
    size_t size = H5Tget_size(type);
    if (kind == H5T_VLEN || (kind == H5T_STRING && H5Tis_variable_str(type) > 0))
        return 4 + session->file->address_size + 4;
    if (kind == H5T_COMPOUND)
        return af_hdf5_stored_offset(session, type, size);
    if (kind != H5T_ARRAY)
        return size;
    hid_t element = af_hdf5_hold(session, H5Tget_super(type));
    return size / af_max_size(H5Tget_size(element), 1) * af_hdf5_stored_size(session, element);
}
