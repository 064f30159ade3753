package contract

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// protoRecord describes the generated code, which scripts/check-generated holds to proto/.
func protoRecord(*testing.T) (lines []string) {
	protoregistry.GlobalFiles.RangeFilesByPackage(wire.File_rootmeta_v1_rows_proto.Package(), func(file protoreflect.FileDescriptor) bool {
		lines = append(lines, describeFile(file)...)
		return true
	})
	return lines
}

func describeFile(file protoreflect.FileDescriptor) []string {
	lines := describeTypes(file)
	for i := range file.Services().Len() {
		methods := file.Services().Get(i).Methods()
		for j := range methods.Len() {
			m, stream := methods.Get(j), map[bool]string{true: "stream "}
			lines = append(lines, fmt.Sprintf("%s: rpc (%s%s) returns (%s%s)", m.FullName(),
				stream[m.IsStreamingClient()], m.Input().FullName(), stream[m.IsStreamingServer()], m.Output().FullName()))
		}
	}
	return lines
}

// A scope is a file or a message.
type scope interface {
	Messages() protoreflect.MessageDescriptors
	Enums() protoreflect.EnumDescriptors
}

func describeTypes(s scope) (lines []string) {
	for i := range s.Enums().Len() {
		enum := s.Enums().Get(i)
		for j := range enum.Values().Len() {
			value := enum.Values().Get(j)
			lines = append(lines, fmt.Sprintf("%s: %s = %d", enum.FullName(), value.Name(), value.Number()))
		}
	}
	for i := range s.Messages().Len() {
		message := s.Messages().Get(i)
		lines = append(lines, fmt.Sprintf("%s: message in %s", message.FullName(), message.ParentFile().Path()))
		for j := range message.Fields().Len() {
			field := message.Fields().Get(j)
			lines = append(lines, fmt.Sprintf("%s: %s %s = %d", message.FullName(), fieldType(field), field.Name(), field.Number()))
		}
		lines = append(lines, describeTypes(message)...)
	}
	return lines
}

func fieldType(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	if field.Message() != nil {
		name = string(field.Message().FullName())
	} else if field.Enum() != nil {
		name = string(field.Enum().FullName())
	}
	switch {
	case field.Cardinality() == protoreflect.Repeated:
		return "repeated " + name
	case field.HasOptionalKeyword():
		return "optional " + name
	case field.ContainingOneof() != nil:
		return fmt.Sprintf("oneof %s: %s", field.ContainingOneof().Name(), name)
	}
	return name
}

func TestTheProtoRecordNoticesABreak(t *testing.T) {
	type file = descriptorpb.FileDescriptorProto
	before := wire.File_rootmeta_v1_rows_proto
	for name, change := range map[string]func(*file){
		"a number": func(f *file) { f.MessageType[0].Field[0].Number = new(int32(999)) },
		"a name":   func(f *file) { f.MessageType[0].Field[0].Name = new("renamed") },
		"a label": func(f *file) {
			f.MessageType[0].Field[0].Label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum()
		},
		"a stream":   func(f *file) { f.Service[0].Method[0].ClientStreaming = new(true) },
		"a lost RPC": func(f *file) { f.Service[0].Method = f.Service[0].Method[1:] },
	} {
		changed := protodesc.ToFileDescriptorProto(before)
		change(changed)
		after, err := protodesc.NewFile(changed, protoregistry.GlobalFiles)
		must(t, err)
		if lost := without(describeFile(before), describeFile(after)); len(lost) != 1 {
			t.Errorf("%s loses %q", name, lost)
		}
	}
}
