package pulsar

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/protobuf"
)

// Native is a schema of type ProtobufNative: one message, with the files that define it.
type Native struct {
	message protoreflect.MessageDescriptor
	checker *protobuf.Checker
	text    string
}

type nativeData struct {
	Files    []byte `json:"fileDescriptorSet"`
	Message  string `json:"rootMessageTypeName"`
	RootFile string `json:"rootFileDescriptorName"`
}

func parseNative(text string) (lang.Schema, error) {
	var data nativeData
	if err := json.Unmarshal([]byte(text), &data); err != nil {
		return nil, fmt.Errorf("a schema of type %s is JSON that holds a FileDescriptorSet: %w", ProtobufNative, err)
	}
	message, err := protobuf.FindInSet(data.Files, data.RootFile, data.Message)
	if err != nil {
		return nil, err
	}
	// Go's client lists the files in another order each time.
	if text, err = nativeText(message); err != nil {
		return nil, err
	}
	return &Native{message: message, checker: protobuf.NewChecker(message), text: text}, nil
}

func nativeText(message protoreflect.MessageDescriptor) (string, error) {
	files, err := protobuf.SetOf(message.ParentFile())
	if err != nil {
		return "", err
	}
	return encode(nativeData{Files: files, Message: string(message.FullName()), RootFile: message.ParentFile().Path()}), nil
}

// Message is what each payload is.
func (n *Native) Message() protoreflect.MessageDescriptor { return n.message }

// Canonical implements lang.Schema.
func (n *Native) Canonical() string { return n.text }

// Normalized implements lang.Schema.
func (n *Native) Normalized() string { return n.text }

// Reads implements lang.Schema. Pulsar asks only that the message keep its name.
func (n *Native) Reads(writer lang.Schema) []lang.Conflict {
	switch w, ok := writer.(*Native); {
	case !ok:
		return typeChanged("", ProtobufNative, anotherType)
	case w.message.FullName() != n.message.FullName():
		return []lang.Conflict{{
			Rule:   "ROOT_MESSAGE_CHANGED",
			Detail: fmt.Sprintf("the reader's message is %s, and the writer's %s", n.message.FullName(), w.message.FullName()),
		}}
	}
	return nil
}

// Check implements lang.Schema.
func (n *Native) Check(payload []byte, _ []int) error { return n.checker.Check(payload) }
