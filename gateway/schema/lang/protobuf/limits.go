package protobuf

const (
	maxPayloadDepth = 100 // as in Protobuf's own readers
	maxRequired     = 1024
)
