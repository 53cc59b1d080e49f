package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// The codec's own tests keep this file true: each line is a command, as its
// fields and as the bytes that Sluice writes and reads for them.
const codecSamples = "../../pulsarproto/wire/testdata/commands.jsonl"

// newerThanTheClient is the fields that Pulsar's schema has gained since the Go client took its copy.
var newerThanTheClient = []string{"SupportsGetPartitionedMetadataWithoutAutoCreation", "MetadataAutoCreationEnabled"}

func TestPulsarCodecAgreesWithTheClientsDescriptors(t *testing.T) {
	sluiceOnly(t)
	base, err := protoregistry.GlobalTypes.FindMessageByName("pulsar.proto.BaseCommand")
	must(t, err)
	text, err := os.ReadFile(codecSamples)
	must(t, err)
	unseen := map[protoreflect.Name]bool{}
	for fields, i := base.Descriptor().Fields(), 1; i < fields.Len(); i++ {
		unseen[fields.Get(i).Name()] = true
	}
	for line := range strings.Lines(string(text)) {
		var sample struct {
			Fields map[string]any
			Wire   []byte
		}
		must(t, json.Unmarshal([]byte(line), &sample))
		command := base.New()
		if err := proto.Unmarshal(sample.Wire, command.Interface()); err != nil {
			t.Errorf("%v in %s", err, line)
			continue
		}
		fields := command.Descriptor().Fields()
		body := fields.ByNumber(protoreflect.FieldNumber(command.Get(fields.ByName("type")).Enum()))
		delete(unseen, body.Name())
		delete(sample.Fields, "Kind") // the command's type
		compareFields(t, sample.Fields, command.Get(body).Message())
	}
	equal(t, "the commands that the codec lacks", fmt.Sprint(unseen), "map[topicMigrated:true]")
}

// compareFields holds each of our fields to what the client reads under the same name.
func compareFields(t *testing.T, ours map[string]any, theirs protoreflect.Message) {
	t.Helper()
	for name, value := range ours {
		field := fieldNamed(theirs.Descriptor(), name)
		if isNew := slices.Contains(newerThanTheClient, name); isNew != (field == nil) {
			t.Errorf("%s.%s: the client has it: %v", theirs.Descriptor().Name(), name, field != nil)
		}
		if field == nil {
			continue
		}
		if optional, ok := value.(map[string]any); ok && optional["Set"] != nil {
			if value = optional["Value"]; optional["Set"] != theirs.Has(field) {
				t.Errorf("%s: the client finds it present: %v", field.FullName(), theirs.Has(field))
			}
			if !theirs.Has(field) {
				continue
			}
		}
		if !field.IsList() {
			compareValue(t, field, value, theirs.Get(field))
			continue
		}
		values, _ := value.([]any)
		list := theirs.Get(field).List()
		equal(t, "length of "+string(field.FullName()), list.Len(), len(values))
		for i, value := range values {
			compareValue(t, field, value, list.Get(i))
		}
	}
}

func compareValue(t *testing.T, field protoreflect.FieldDescriptor, ours any, theirs protoreflect.Value) {
	t.Helper()
	if fields, ok := ours.(map[string]any); ok {
		compareFields(t, fields, theirs.Message())
		return
	}
	got := theirs.Interface()
	if b, ok := got.([]byte); ok {
		got = string(b)
	}
	if fmt.Sprint(got) != fmt.Sprint(ours) {
		t.Errorf("%s: we wrote %v, and the client reads %v", field.FullName(), ours, got)
	}
}

func fieldNamed(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if message.Name() == "CommandConsumerStatsResponse" && name == "SubType" {
		name = "Type" // which every command of ours has as a method
	}
	for fields, i := message.Fields(), 0; i < fields.Len(); i++ {
		if strings.EqualFold(strings.ReplaceAll(string(fields.Get(i).Name()), "_", ""), name) {
			return fields.Get(i)
		}
	}
	return nil
}
