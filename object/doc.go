// Package object gives each key of a table durable state, and methods that you write.
//
// A method runs in the server that owns the key, beside the state. Calls on one object take turns, and
// each takes effect wholly and once, or not at all, while regions split, move and fail over. As part of a
// call, an object may send messages to others, set timers, and start tasks.
//
// Declare methods in a package that both callers and servers import. This one links no storage engine:
// package server runs the handlers, and package objecttest fakes that.
//
// # Types
//
// A typed entry is stored in protobuf's encoding if it is a pointer to a protobuf message, and otherwise as JSON, by the
// rules of encoding/json. Entries, arguments and replies arrive as they were, or the call fails and names the type and
// the field. If the type of an argument or a reply is at fault, the program does not start. These are refused:
//
//   - A field that is not exported, or is hidden by another of the same name. To leave it out, tag it `json:"-"`.
//   - Other fields beside an embedded type that has a marshaller, such as time.Time. Give the embedded field a name.
//   - An error or another interface with methods, a channel, or a function. Use a concrete type.
//   - In an any, all but bool, float64, string, []any and map[string]any. Declare the type, or use json.RawMessage.
//   - A string or a map's key that is not UTF-8. Use []byte.
//   - NaN, infinity, a cycle, and a pointer to a nil pointer, slice or map.
//   - A protobuf message with unknown fields, anywhere but as an entry. Copy the fields that you know.
//   - In an argument: an unknown or repeated name, null where Go has no nil, an array of the wrong length, and an
//     integer that a float would round.
//
// A type that has both a marshaller and an unmarshaller of its own is trusted. A time keeps its instant and its offset,
// but not its zone's name. The option omitempty leaves out a nil slice or map, but not an empty one. A caller ignores
// the fields of a reply that its type lacks.
//
// # Changing a type
//
// [Entry.Set] keeps the stored fields that its type lacks, at any depth, so old code does not erase what new code has
// added. Such fields stay with the struct in the same entry, field or key of a map, and follow a struct that is moved or
// copied unchanged. The call fails if Set cannot tell which struct they belong to. That happens when old code:
//
//   - changes an element of a slice that has such fields, or a value that has them and decodes itself;
//   - reads a struct that has them, and then writes a different one of that type to an entry that it has not read;
//   - makes one struct equal to another that has different ones.
//
// To remove a field from the store, give it the type [Dropped]. In a protobuf message, make its number reserved.
package object
