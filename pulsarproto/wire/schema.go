package wire

// GetSchema asks for a topic's schema.
type GetSchema struct {
	RequestID uint64
	Topic     string
}

// Type implements Command.
func (*GetSchema) Type() Type { return TypeGetSchema }

func (m *GetSchema) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	text(c, 2, required, &m.Topic)
}

// GetSchemaResponse answers GetSchema.
type GetSchemaResponse struct {
	RequestID    uint64
	ErrorCode    Optional[Code]
	ErrorMessage string
}

// Type implements Command.
func (*GetSchemaResponse) Type() Type { return TypeGetSchemaResponse }

func (m *GetSchemaResponse) fields(c *coder) {
	number(c, 1, required, &m.RequestID)
	maybeNumber(c, 2, &m.ErrorCode)
	text(c, 3, optional, &m.ErrorMessage)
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

// Schema describes a topic's payloads.
type Schema struct {
	Name       string
	SchemaData string
	Type       int32
}

func (m *Schema) fields(c *coder) {
	text(c, 1, required, &m.Name)
	text(c, 3, required, &m.SchemaData)
	number(c, 4, required, &m.Type)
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
