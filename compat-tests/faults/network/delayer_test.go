package network

import (
	"bufio"
	"net"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestACaughtRequestArrivesLateOnItsOwnConnection(t *testing.T) {
	for repeat, want := range map[bool][]string{false: {"1a", "2b", "2c", "1b"}, true: {"1a", "1b", "2b", "2c", "1b"}} {
		server, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		var echoes sync.WaitGroup
		arrived := make(chan string, 8) // the connection's number, and the request
		echoes.Go(func() {
			for number := '1'; ; number++ {
				conn, err := server.Accept()
				if err != nil {
					return
				}
				echoes.Go(func() {
					defer conn.Close()
					for in := bufio.NewReader(conn); ; {
						request, err := readRequest(in)
						if err != nil {
							return
						}
						arrived <- string(number) + string(request[4:])
						_, _ = conn.Write(request[4:])
					}
				})
			}
		})
		d := NewDelayer()
		addr, err := d.Before(server.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		converse := func(requests string, answers int) {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			for i, request := range []byte(requests) {
				_, _ = conn.Write([]byte{0, 0, 0, 1, request})
				if _, err := conn.Read(make([]byte, 1)); (err == nil) != (i < answers) {
					t.Fatalf("request %c got %v", request, err)
				} else if err == nil || repeat {
					got = append(got, <-arrived)
				}
			}
		}
		trap := d.Set(Trap{Match: func(request []byte) bool { return string(request) == "b" }, Repeat: repeat, Limit: time.Hour})
		idle := d.Set(Trap{Match: func([]byte) bool { return false }})
		converse("ab", 1)
		converse("bc", 2)
		if len(arrived) > 0 || !d.Deliver(trap) || d.Deliver(idle) {
			t.Error("the wrong request was held")
		}
		if got = append(got, <-arrived); !slices.Equal(got, want) {
			t.Errorf("the server got %q, want %q", got, want)
		}
		d.Close()
		_ = server.Close()
		echoes.Wait()
	}
}
