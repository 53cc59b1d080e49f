package table

import (
	"cmp"
	"iter"
	"strings"

	"github.com/RaduBerinde/btreemap"
)

// overhead is roughly what a key, or a batch, costs beyond its own bytes.
const overhead = 64

// state is a sorted map that knows its size. It is not safe for concurrent
// use, but a clone is apart from its original.
type state struct {
	tree     *btreemap.BTreeMap[Key, []byte]
	size     int
	accounts map[string]int // the size of each; a clone, which is only read, has none
}

func newState() state {
	return state{tree: btreemap.New[Key, []byte](16, cmp.Compare[Key]), accounts: map[string]int{}}
}

// clone takes constant time: the two share nodes until one is written to.
func (s state) clone() state { return state{tree: s.tree.Clone(), size: s.size} }

func (s state) get(key Key) ([]byte, bool) {
	_, value, ok := s.tree.Get(key)
	return value, ok
}

func (s state) scan(prefix Key) iter.Seq2[Key, []byte] {
	return func(yield func(Key, []byte) bool) {
		for key, value := range s.tree.Ascend(btreemap.GE(prefix), btreemap.Max[Key]()) {
			if !strings.HasPrefix(string(key), string(prefix)) || !yield(key, value) {
				return
			}
		}
	}
}

// growth is the most that changes would add to the size.
func (s state) growth(changes []Change) int {
	total := 0
	for _, c := range changes {
		if c.op == opMove {
			total += max(0, len(c.value)-len(c.key))
		}
		if c.op != opPut {
			continue
		}
		if old, ok := s.get(c.key); ok {
			total += max(0, len(c.value)-len(old))
		} else {
			total += sizeOf(c.key, c.value)
		}
	}
	return total
}

func (s *state) apply(changes []Change) {
	for _, c := range changes {
		switch c.op {
		case opPut:
			s.put(c.key, c.value)
		case opMove:
			if value, ok := s.get(c.key); ok {
				s.remove(c.key)
				s.put(Key(c.value), value)
			}
		case opDelete:
			s.remove(c.key)
		case opDeletePrefix:
			for key := range s.clone().scan(c.key) {
				s.remove(key)
			}
		}
	}
}

func (s *state) put(key Key, value []byte) {
	growth := sizeOf(key, value)
	if _, old, replaced := s.tree.ReplaceOrInsert(key, value); replaced {
		growth -= sizeOf(key, old)
	}
	s.charge(key, growth)
}

func (s *state) remove(key Key) {
	if _, old, ok := s.tree.Delete(key); ok {
		s.charge(key, -sizeOf(key, old))
	}
}

func (s *state) charge(key Key, growth int) {
	if growth == 0 {
		return
	}
	account := key.account()
	s.size += growth
	if s.accounts[account] += growth; s.accounts[account] == 0 {
		delete(s.accounts, account)
	}
}

func sizeOf(key Key, value []byte) int { return len(key) + len(value) + overhead }
