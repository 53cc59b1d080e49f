package record

// WithSchemaVersion returns a copy of m's payload that names a schema version. Of
// a field that is there twice the last counts, so it also replaces an empty one.
func (m *PulsarMessage) WithSchemaVersion(version []byte) []byte {
	const fieldHeader = 4
	dst := beginPulsar(make([]byte, 0, pulsarMetadataAt+len(m.metadata)+fieldHeader+len(version)+len(m.Body)))
	dst = appendBytesField(append(dst, m.metadata...), metaSchemaVersion, version)
	putSize(dst, pulsarSizeAt)
	dst = append(dst, m.Body...)
	endPulsar(dst)
	return dst
}
