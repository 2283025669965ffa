/* Integers are 64 bits and wrap around, as they do in ClassAds. */
#include "match/expr/operators.h"

#include "match/expr/version.h"

#include <math.h>
#include <string.h>
#include <strings.h>

struct value operator_truth(struct value value)
{
    if (value_is_numeric(value))
        return value_boolean(value_matches(value));
    return value.kind == VALUE_UNDEFINED ? UNDEFINED_VALUE : ERROR_VALUE;
}

/* ClassAds make an error of infinity, but let its negative and NaN through. */
static struct value real_result(double real)
{
    return real == INFINITY ? ERROR_VALUE : value_real(real);
}

static struct value wrapped(uint64_t bits)
{
    return value_integer((int64_t)bits);
}

static int64_t as_integer(struct value value)
{
    return value.kind == VALUE_BOOLEAN ? value.boolean : value.integer;
}

struct value operator_unary(enum op op, struct value operand)
{
    if (operand.kind == VALUE_UNDEFINED)
        return operand;
    if (op == OP_NOT)
        return value_is_numeric(operand) ? value_boolean(!value_matches(operand)) : ERROR_VALUE;
    if (operand.kind == VALUE_REAL && op != OP_BIT_NOT)
        return value_real(op == OP_SUBTRACT ? -operand.real : operand.real);
    if (operand.kind != VALUE_INTEGER)
        return ERROR_VALUE;
    uint64_t bits = (uint64_t)operand.integer;
    return wrapped(op == OP_BIT_NOT ? ~bits : op == OP_SUBTRACT ? -bits : bits);
}

static bool identical(struct value left, struct value right)
{
    if (left.kind != right.kind)
        return false;
    int order = 0;
    if (left.kind == VALUE_REAL && version_compare(left, right, &order))
        return order == 0;
    switch (left.kind) {
    case VALUE_BOOLEAN:
    case VALUE_INTEGER:
        return as_integer(left) == as_integer(right);
    case VALUE_REAL:
        return left.real == right.real;
    case VALUE_STRING:
        return strcmp(left.text, right.text) == 0;
    default:
        return true;
    }
}

bool operator_holds(enum op op, int order)
{
    switch (op) {
    case OP_LESS:
        return order < 0;
    case OP_LESS_EQUAL:
        return order <= 0;
    case OP_GREATER:
        return order > 0;
    case OP_GREATER_EQUAL:
        return order >= 0;
    case OP_NOT_EQUAL:
        return order != 0;
    default:
        return order == 0;
    }
}

static struct value compare(enum op op, struct value left, struct value right)
{
    int order = 0;
    if (version_compare(left, right, &order))
        return value_boolean(operator_holds(op, order));
    if (left.kind == VALUE_STRING && right.kind == VALUE_STRING)
        order = strcasecmp(left.text, right.text);
    else if (!value_is_numeric(left) || !value_is_numeric(right))
        return ERROR_VALUE;
    else if (isunordered(value_as_real(left), value_as_real(right)))
        return value_boolean(op == OP_NOT_EQUAL);
    else if (left.kind == VALUE_REAL || right.kind == VALUE_REAL)
        order = COMPARE(value_as_real(left), value_as_real(right));
    else
        order = COMPARE(as_integer(left), as_integer(right));
    return value_boolean(operator_holds(op, order));
}

static struct value real_arithmetic(enum op op, double left, double right)
{
    switch (op) {
    case OP_ADD:
        return real_result(left + right);
    case OP_SUBTRACT:
        return real_result(left - right);
    case OP_MULTIPLY:
        return real_result(left * right);
    case OP_DIVIDE:
        return real_result(left / right);
    default:
        return ERROR_VALUE;
    }
}

static struct value integer_arithmetic(enum op op, int64_t left, int64_t right)
{
    switch (op) {
    case OP_ADD:
        return wrapped((uint64_t)left + (uint64_t)right);
    case OP_SUBTRACT:
        return wrapped((uint64_t)left - (uint64_t)right);
    case OP_MULTIPLY:
        return wrapped((uint64_t)left * (uint64_t)right);
    default:
        if (right == 0)
            return ERROR_VALUE;
        if (right == -1) /* the least integer would trap */
            return wrapped(op == OP_DIVIDE ? -(uint64_t)left : 0);
        return value_integer(op == OP_DIVIDE ? left / right : left % right);
    }
}

static struct value bitwise(enum op op, int64_t left, int64_t right)
{
    uint64_t bits = (uint64_t)left;
    uint64_t shift = (uint64_t)right % 64;
    switch (op) {
    case OP_BIT_OR:
        return value_integer(left | right);
    case OP_BIT_XOR:
        return value_integer(left ^ right);
    case OP_BIT_AND:
        return value_integer(left & right);
    case OP_SHIFT_LEFT:
        return wrapped(bits << shift);
    case OP_SHIFT_RIGHT:
        return wrapped(left < 0 ? ~(~bits >> shift) : bits >> shift);
    default:
        return wrapped(bits >> shift);
    }
}

static struct value item_at(struct value list, struct value index)
{
    if (list.kind != VALUE_LIST || index.kind != VALUE_INTEGER || index.integer < 0 ||
        index.integer >= list.size)
        return ERROR_VALUE;
    return list.items[index.integer];
}

struct value operator_binary(enum op op, struct value left, struct value right)
{
    if (left.kind == VALUE_LIST && right.kind == VALUE_LIST)
        return ERROR_VALUE;
    if (op == OP_IS || op == OP_ISNT)
        return value_boolean(identical(left, right) == (op == OP_IS));
    if (left.kind == VALUE_ERROR || right.kind == VALUE_ERROR)
        return ERROR_VALUE;
    if (left.kind == VALUE_UNDEFINED || right.kind == VALUE_UNDEFINED)
        return UNDEFINED_VALUE;
    if (op <= OP_GREATER_EQUAL)
        return compare(op, left, right);
    if (op == OP_INDEX)
        return item_at(left, right);
    if (op >= OP_BIT_OR)
        return left.kind == VALUE_INTEGER && right.kind == VALUE_INTEGER
                   ? bitwise(op, left.integer, right.integer)
                   : ERROR_VALUE;
    if (!value_is_numeric(left) || !value_is_numeric(right))
        return ERROR_VALUE;
    if (left.kind == VALUE_REAL || right.kind == VALUE_REAL)
        return real_arithmetic(op, value_as_real(left), value_as_real(right));
    return integer_arithmetic(op, as_integer(left), as_integer(right));
}
