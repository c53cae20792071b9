package kernel

import (
	"reflect"
	"strconv"

	"github.com/tutti/tutti/internal/half"
)

var typeNames = [...]string{
	Other: "other", Bool: "bool",
	Int8: "int8", Int16: "int16", Int32: "int32", Int64: "int64",
	Uint8: "uint8", Uint16: "uint16", Uint32: "uint32", Uint64: "uint64",
	Float16: "float16", BFloat16: "bfloat16", Float32: "float32", Float64: "float64",
	Complex64: "complex64", Complex128: "complex128", Located: "located",
}

// String returns the type's name, as Go spells it.
func (t Type) String() string {
	if int(t) >= len(typeNames) {
		return "Type(" + strconv.Itoa(int(t)) + ")"
	}
	return typeNames[t]
}

var opNames = [...]string{
	Sum: "Sum", Prod: "Prod", Min: "Min", Max: "Max", Avg: "Avg",
	And: "And", Or: "Or", Xor: "Xor", MinLoc: "MinLoc", MaxLoc: "MaxLoc",
	StableSum: "StableSum", StableAvg: "StableAvg",
}

// String returns the name under which the op is exported.
func (op Op) String() string {
	if op == 0 || int(op) >= len(opNames) {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return opNames[op]
}

// TypeOf returns the element type that t is, or is built on.
func TypeOf(t reflect.Type) Type {
	if t.Name() == "Float16" && t.PkgPath() == "github.com/x448/float16" {
		return Float16
	}
	switch t.Kind() {
	case reflect.Bool:
		return Bool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return [...]Type{1: Int8, 2: Int16, 4: Int32, 8: Int64}[t.Size()]
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return [...]Type{1: Uint8, 2: Uint16, 4: Uint32, 8: Uint64}[t.Size()]
	case reflect.Float32:
		return Float32
	case reflect.Float64:
		return Float64
	case reflect.Complex64:
		return Complex64
	case reflect.Complex128:
		return Complex128
	case reflect.Struct:
		return structType(t)
	}
	return Other
}

// structType goes by the fields, which a named type shares with its base.
func structType(t reflect.Type) Type {
	switch t.NumField() {
	case 1:
		switch t.Field(0).Type {
		case reflect.TypeFor[half.Float16]():
			return Float16
		case reflect.TypeFor[half.BFloat16]():
			return BFloat16
		}
	case 2:
		value, index := t.Field(0), t.Field(1)
		if value.Name == "Value" && TypeOf(value.Type).ordered() &&
			index.Name == "Index" && index.Type == reflect.TypeFor[int64]() {
			return Located
		}
	}
	return Other
}

func (t Type) ordered() bool { return Int8 <= t && t <= Float64 }

// HasPointers reports whether a value of type t refers to other memory.
func HasPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && HasPointers(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if HasPointers(t.Field(i).Type) {
				return true
			}
		}
		return false
	}
	return TypeOf(t) == Other
}
