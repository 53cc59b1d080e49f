package columns

// nodeBytes is about the memory of a node, with its field and its part of a plan.
const nodeBytes = 384

// Bytes is about the memory of a Shape, apart from the schema, which it keeps too.
func (s *Shape) Bytes() int {
	if s == nil {
		return 0
	}
	return nodeBytes * s.root.count()
}

func (n *node) count() int {
	if n == nil {
		return 0
	}
	count := 1 + n.key.count() + n.elem.count()
	for _, f := range n.fields {
		count += f.count()
	}
	return count
}

// Forget lets go of the Shapes that w has been given. It binds them again if they come back.
func (w *Writer) Forget() { clear(w.plans) }
