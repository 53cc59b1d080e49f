package protobuf

import (
	"errors"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	_ "google.golang.org/genproto/googleapis/type/calendarperiod" // these register the files in google/type
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/localized_text"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
)

const metaName = "confluent/meta.proto"

// builtIn finds the files that Confluent's serializers import and do not register.
func builtIn(name string) (unit, error) {
	switch name {
	case metaName:
		return parseText(name, confluentMeta)
	case "confluent/type/decimal.proto":
		return parseText(name, confluentType+`option java_outer_classname = "DecimalProto";
			message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`)
	case "confluent/type/variant.proto":
		return parseText(name, confluentType+`option java_outer_classname = "VariantProto";
			message Variant { bytes metadata = 1; bytes value = 2; }`)
	}
	found, err := protocompile.WithStandardImports(protocompile.ResolverFunc(googleType)).FindFileByPath(name)
	if err != nil {
		return unit{}, errors.New("the schema has no reference of that name, and no such file is built in")
	}
	return unit{Result: parser.ResultWithoutAST(protodesc.ToFileDescriptorProto(found.Desc))}, nil
}

func googleType(name string) (found protocompile.SearchResult, err error) {
	if !strings.HasPrefix(name, "google/type/") {
		return found, protoregistry.NotFound
	}
	found.Desc, err = protoregistry.GlobalFiles.FindFileByPath(name)
	return found, err
}

const confluentType = `syntax = "proto3"; package confluent.type;
option java_package = "io.confluent.protobuf.type"; option java_multiple_files = true;`

const confluentMeta = `syntax = "proto3"; package confluent;
import "google/protobuf/descriptor.proto";
option java_package = "io.confluent.protobuf"; option java_outer_classname = "MetaProto";
message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
extend google.protobuf.FileOptions { Meta file_meta = 1088; }
extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`
