package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// EtcdFromSource returns $ETCD_BIN, or else etcd's own program at the version that Sluice embeds.
func EtcdFromSource() (string, error) { return etcdBinary() }

// EtcdFromConda returns conda-forge's build of an etcd three releases older than the embedded one.
func EtcdFromConda(ctx context.Context) (string, error) {
	path, err := condaProgram(ctx, "etcd", "3.4.16", "etcd")
	if err != nil {
		return "", fmt.Errorf("install etcd: %w", err)
	}
	return path, nil
}

// condaProgram has micromamba install a package once, in the user's cache directory.
func condaProgram(ctx context.Context, pkg, version, program string, with ...string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "sluice", program+"-"+version)
	path := filepath.Join(prefix, "bin", program)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	install := Command(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", pkg+"="+version)
	install.Args = append(install.Args, with...)
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("micromamba: %w\n%s", err, out)
	}
	return path, nil
}

// NewEtcd lays out an external etcd, each member a process of bin.
func NewEtcd(dir, bin string, members int) (*Cluster, error) {
	c, addrs, err := newCluster(dir, members, 2)
	if err != nil {
		return nil, err
	}
	var peers []string
	for i, n := range c.Nodes {
		peers = append(peers, fmt.Sprintf("%d=http://%s", n.ID, addrs[i][1]))
	}
	for i, n := range c.Nodes {
		n.EtcdAddr, n.HTTPAddr = addrs[i][0], addrs[i][0]
		n.probe = func(ctx context.Context) error { return n.answers(ctx, "/health") }
		n.argv = []string{
			bin, "--name", strconv.Itoa(n.ID), "--data-dir", n.DataDir, "--initial-cluster", strings.Join(peers, ","),
			"--listen-client-urls", "http://" + n.EtcdAddr, "--advertise-client-urls", "http://" + n.EtcdAddr,
			"--listen-peer-urls", "http://" + addrs[i][1], "--initial-advertise-peer-urls", "http://" + addrs[i][1],
		}
	}
	return c, nil
}

// EtcdURLs returns the cluster's etcd members as a value for --etcd.
func (c *Cluster) EtcdURLs() string {
	var urls []string
	for _, n := range c.Nodes {
		if n.EtcdAddr != "" {
			urls = append(urls, "http://"+n.EtcdAddr)
		}
	}
	return strings.Join(urls, ",")
}

// KeepFirst cuts the list that a flag has to its first count items, from the node's next run.
func (n *Node) KeepFirst(flag string, count int) {
	value := &n.argv[slices.Index(n.argv, flag)+1]
	*value = strings.Join(strings.Split(*value, ",")[:count], ",")
}

// Wipe kills the node and deletes its data directory.
func (n *Node) Wipe() error {
	n.Kill()
	return os.RemoveAll(n.DataDir)
}
