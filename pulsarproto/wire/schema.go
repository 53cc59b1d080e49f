package wire

// GetSchema asks for a topic's schema.
type GetSchema struct {
	RequestID     uint64
	Topic         string
	SchemaVersion Optional[string] // none for the latest
}

// Type implements Command.
func (*GetSchema) Type() Type { return TypeGetSchema }

func (m *GetSchema) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	text(c, 2, required, &m.Topic)
	maybeText(c, 3, &m.SchemaVersion)
}

// GetSchemaResponse answers GetSchema.
type GetSchemaResponse struct {
	RequestID     uint64
	ErrorCode     Optional[Code]
	ErrorMessage  string
	Schema        Optional[Schema]
	SchemaVersion Optional[string]
}

// Type implements Command.
func (*GetSchemaResponse) Type() Type { return TypeGetSchemaResponse }

func (m *GetSchemaResponse) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	maybeNumber(c, 2, &m.ErrorCode)
	text(c, 3, optional, &m.ErrorMessage)
	maybeNested(c, 4, &m.Schema)
	maybeText(c, 5, &m.SchemaVersion)
}

// GetOrCreateSchema asks for the version of a schema.
type GetOrCreateSchema struct {
	RequestID uint64
	Topic     string
	Schema    Schema
}

// Type implements Command.
func (*GetOrCreateSchema) Type() Type { return TypeGetOrCreateSchema }

func (m *GetOrCreateSchema) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	text(c, 2, required, &m.Topic)
	nested(c, 3, required, &m.Schema)
}

// AutoConsume is the Schema.Type of a consumer that reads each message by the schema that wrote it.
const AutoConsume = 21

// Schema describes a topic's payloads.
type Schema struct {
	Name       string
	SchemaData string
	Type       int32
	Properties []KeyValue
}

func (m *Schema) fields(c *coder) {
	text(c, 1, required, &m.Name)
	text(c, 3, required, &m.SchemaData)
	number(c, 4, required, &m.Type)
	list(c, 5, &m.Properties)
}

// GetOrCreateSchemaResponse answers GetOrCreateSchema.
type GetOrCreateSchemaResponse struct {
	RequestID     uint64
	ErrorCode     Optional[Code]
	ErrorMessage  string
	SchemaVersion Optional[string]
}

// Type implements Command.
func (*GetOrCreateSchemaResponse) Type() Type { return TypeGetOrCreateSchemaResponse }

func (m *GetOrCreateSchemaResponse) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	maybeNumber(c, 2, &m.ErrorCode)
	text(c, 3, optional, &m.ErrorMessage)
	maybeText(c, 4, &m.SchemaVersion)
}
