package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// A Cluster is a set of nodes under one directory. Its constructors lay it out
// and start nothing; Close must follow.
type Cluster struct {
	Nodes      []*Node // node id 1 first
	PKI        *PKI    // nil unless it is laid out WithTLS
	SecretFile string  // empty unless it is laid out WithSecret

	ports []io.Closer
}

// Start launches every node that is not running, then waits until all serve.
func (c *Cluster) Start(ctx context.Context) error {
	for _, n := range c.Nodes {
		if n.Running() {
			continue
		}
		if err := n.Launch(); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		if err := n.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Kill ends every node at once, as kill -9 does.
func (c *Cluster) Kill() {
	for _, n := range c.Nodes {
		if n.Running() {
			n.signal(syscall.SIGKILL)
		}
	}
	for _, n := range c.Nodes {
		n.Kill()
	}
}

// Close kills the nodes and frees their ports. It leaves their files.
func (c *Cluster) Close() {
	c.Kill()
	for _, p := range c.ports {
		_ = p.Close()
	}
	c.ports = nil
}

// WithEnv adds to the environment of each node that layout lays out.
func WithEnv(env []string, layout func(dir string) (*Cluster, error)) func(string) (*Cluster, error) {
	return func(dir string) (*Cluster, error) {
		c, err := layout(dir)
		if err != nil {
			return nil, err
		}
		for _, n := range c.Nodes {
			n.Env = append(n.Env, env...)
		}
		return c, nil
	}
}

// KafkaAddrs returns the addresses for a Kafka client to start from.
func (c *Cluster) KafkaAddrs() []string {
	var addrs []string
	for _, n := range c.Nodes {
		if n.KafkaAddr != "" {
			addrs = append(addrs, n.KafkaAddr)
		}
	}
	return addrs
}

// newCluster makes a cluster of bare nodes, and reserves addrsEach addresses for each.
func newCluster(dir string, nodes, addrsEach int) (*Cluster, [][]string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, nil, err
	}
	c := &Cluster{}
	addrs := make([][]string, nodes)
	for i := range nodes {
		base := filepath.Join(dir, fmt.Sprint("node", i+1))
		c.Nodes = append(c.Nodes, &Node{ID: i + 1, DataDir: base, LogPath: base + ".log"})
		for range addrsEach {
			addr, err := c.ReserveAddr()
			if err != nil {
				c.Close()
				return nil, nil, err
			}
			addrs[i] = append(addrs[i], addr)
		}
	}
	return c, addrs, nil
}

// ReserveAddr finds a TCP port that stays free until Close, even while its node is down.
// The port
// lies below those that the kernel gives to outgoing connections, and holding
// the UDP port of the same number keeps other users of this package off it.
func (c *Cluster) ReserveAddr() (string, error) {
	const first, count = 20000, 12000
	var listen net.ListenConfig
	for range 1000 {
		addr := fmt.Sprint("127.0.0.1:", first+rand.IntN(count))
		token, err := listen.ListenPacket(context.Background(), "udp", addr)
		if err != nil {
			continue
		}
		if !tcpIsFree(addr) {
			_ = token.Close()
			continue
		}
		c.ports = append(c.ports, token)
		return addr, nil
	}
	return "", errors.New("found no free port on loopback")
}

func tcpIsFree(addr string) bool {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
	return err == nil && l.Close() == nil
}
