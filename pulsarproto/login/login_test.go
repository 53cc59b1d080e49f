package login

import (
	"testing"

	"sluice/internal/id"
)

func FuzzNodeOf(f *testing.F) {
	for _, addr := range []string{"gateway-7.invalid:6650", "gateway-07.invalid:6650", "gateway--1.invalid:6650", "7", "10.0.0.1:6650", ""} {
		f.Add(addr, uint16(7))
	}
	f.Fuzz(func(t *testing.T, addr string, n uint16) {
		if node, ok := NodeOf(addr); ok && (LogicalAddr(node) != addr || node < 0) {
			t.Errorf("%q was taken for node %d", addr, node)
		}
		if node, ok := NodeOf(LogicalAddr(id.Node(n))); !ok || node != id.Node(n) {
			t.Errorf("node %d came back as %d", n, node)
		}
	})
}
