package columns

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
)

// kind is a type of Iceberg's.
type kind uint8

const (
	kindNull kind = iota // of a value that is always null, which fits any column
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindDate
	kindTime
	kindTimestamp
	kindTimestampTz
	kindString
	kindBinary
	kindDecimal
	kindStruct
	kindList
	kindMap
)

// String is part of the name of a column that was added for a change of type.
func (k kind) String() string {
	return [...]string{
		"null", "boolean", "int", "long", "float", "double", "date", "time", "timestamp", "timestamptz",
		"string", "binary", "decimal", "struct", "list", "map",
	}[k]
}

// The most digits of a decimal in each of Parquet's forms.
const (
	maxInt32Digits = 9
	maxInt64Digits = 18
	maxDigits      = 38
)

type dataType struct {
	kind             kind
	precision, scale int // of a decimal
}

// widened returns the type that holds both, if Iceberg lets a column of type t become it.
func (t dataType) widened(other dataType) (dataType, bool) {
	either := func(a, b kind) bool { return t.kind == a && other.kind == b || t.kind == b && other.kind == a }
	switch {
	case other.kind == kindNull:
		return t, true
	case either(kindInt, kindLong):
		return dataType{kind: kindLong}, true
	case either(kindFloat, kindDouble):
		return dataType{kind: kindDouble}, true
	}
	t.precision = max(t.precision, other.precision)
	return t, t.kind == other.kind && t.scale == other.scale
}

// icebergPrimitive is for a type that has none inside it.
func (t dataType) icebergPrimitive() iceberg.Type {
	if t.kind == kindDecimal {
		return iceberg.DecimalTypeOf(t.precision, t.scale)
	}
	return [...]iceberg.Type{
		kindBoolean: iceberg.BooleanType{}, kindInt: iceberg.Int32Type{}, kindLong: iceberg.Int64Type{},
		kindFloat: iceberg.Float32Type{}, kindDouble: iceberg.Float64Type{}, kindDate: iceberg.DateType{},
		kindTime: iceberg.TimeType{}, kindTimestamp: iceberg.TimestampType{}, kindTimestampTz: iceberg.TimestampTzType{},
		kindString: iceberg.StringType{}, kindBinary: iceberg.BinaryType{},
	}[t.kind]
}

func primitiveOf(t iceberg.Type) (dataType, error) {
	if d, ok := t.(iceberg.DecimalType); ok {
		return dataType{kindDecimal, d.Precision(), d.Scale()}, nil
	}
	for k := kindBoolean; k <= kindBinary; k++ {
		if found := (dataType{kind: k}); found.icebergPrimitive().Equals(t) {
			return found, nil
		}
	}
	return dataType{}, fmt.Errorf("its type, %s, is not one that an export writes", t)
}

// stored is the type in Parquet that Iceberg's specification asks for. length is -1 unless it is fixed.
func (t dataType) stored() (physical parquet.Type, logical schema.LogicalType, length int) {
	types, none := parquet.Types, schema.NoLogicalType{}
	switch t.kind {
	case kindBoolean:
		return types.Boolean, none, -1
	case kindInt:
		return types.Int32, none, -1
	case kindLong:
		return types.Int64, none, -1
	case kindFloat:
		return types.Float, none, -1
	case kindDouble:
		return types.Double, none, -1
	case kindDate:
		return types.Int32, schema.DateLogicalType{}, -1
	case kindTime:
		return types.Int64, schema.NewTimeLogicalType(false, schema.TimeUnitMicros), -1
	case kindTimestamp, kindTimestampTz:
		return types.Int64, schema.NewTimestampLogicalType(t.kind == kindTimestampTz, schema.TimeUnitMicros), -1
	case kindString:
		return types.ByteArray, schema.StringLogicalType{}, -1
	case kindDecimal:
		logical = schema.NewDecimalLogicalType(int32(t.precision), int32(t.scale))
		switch {
		case t.precision <= maxInt32Digits:
			return types.Int32, logical, -1
		case t.precision <= maxInt64Digits:
			return types.Int64, logical, -1
		}
		return types.FixedLenByteArray, logical, int(math.Ceil((float64(t.precision)*math.Log2(10) + 1) / 8))
	default:
		return types.ByteArray, none, -1
	}
}
