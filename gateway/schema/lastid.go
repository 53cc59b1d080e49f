package schema

import "sluice/metadata"

// LastID is the highest id that a namespace has had.
func (s *Store) LastID(ns metadata.Namespace) ID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.space(ns).head.LastID
}
