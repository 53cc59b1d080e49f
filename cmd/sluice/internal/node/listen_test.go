package node

import "testing"

// It binds nothing.
func TestOnlyInsecureAllowsAnAddressBeyondLoopback(t *testing.T) {
	for addr, loopback := range map[string]bool{
		"127.0.0.2:1": true, "[::1]:1": true, "localhost:1": true,
		"192.0.2.1:1": false, "0.0.0.0:1": false, "[::]:1": false, ":1": false,
	} {
		for _, insecure := range []bool{false, true} {
			s := Settings{insecure: insecure, advertiseHost: "localhost"}
			if _, err := s.resolve(t.Context(), request{setting: "kafka-addr", addr: addr}); (err == nil) != (loopback || insecure) {
				t.Errorf("%s with insecure %t: %v", addr, insecure, err)
			}
		}
	}
}
