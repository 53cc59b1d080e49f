package compat

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/internal/proxied"
)

// The cluster and the proxy run in one network namespace, and the clients in a second.
// A cable joins the two, and only the proxy listens at the cluster's end of it.
const (
	proxyHost, clientHost = "192.0.2.1", "192.0.2.2"
	outsideVar            = "COMPAT_OUTSIDE"
	faultLine             = "the next fault, please"
)

// outside is what the clients' process is told.
type outside struct {
	Target proxied.Target
	Hidden []string // every port of the cluster's
	Faults int
}

func TestClientsThatReachOnlyTheProxyWorkThroughFailovers(t *testing.T) {
	switch {
	case !isolated(t):
		needDebian(t, "kcat")
		bin, err := harness.Binary()
		must(t, err)
		rerunIsolated(t, "SLUICE_BIN="+bin)
	case os.Getenv(outsideVar) == "":
		serveBehindAProxy(t)
	default:
		workFromOutside(t)
	}
}

func ip(t *testing.T, args string) {
	t.Helper()
	output(t, harness.Command(bounded(t), "ip", strings.Fields(args)...), "")
}

func serveBehindAProxy(t *testing.T) {
	ip(t, "link add inside type veth peer name outside")
	ip(t, "addr add "+proxyHost+"/30 dev inside")
	ip(t, "link set inside up")
	c := harness.Run(t, harness.WithSecret(harness.Secured(harness.Serve(3, "--deduplication"))))
	proxy := harness.RunProxy(t, c, proxyHost)

	faults := []func(){
		c.Nodes[0].Kill, func() { must(t, c.Nodes[0].Start(t.Context())) },
		c.Nodes[1].Kill, func() { must(t, c.Nodes[1].Start(t.Context())) },
		c.Nodes[2].Pause, c.Nodes[2].Resume,
		func() { must(t, c.Nodes[2].Stop(bounded(t))) },
	}
	plan := outside{Target: proxied.TargetOf(c, proxy), Faults: len(faults)}
	for _, n := range c.Nodes {
		plan.Hidden = append(plan.Hidden, n.KafkaAddr, n.KafkaTLSAddr, n.PulsarAddr, n.PulsarTLSAddr, n.HTTPAddr, n.HTTPTLSAddr, n.EtcdAddr, n.Flag("--peer-addr"))
	}
	for _, addr := range plan.Hidden {
		must(t, reach(t, addr))
	}
	encoded, err := json.Marshal(plan)
	must(t, err)

	clients := harness.Command(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	clients.Env = append(clients.Env, isolatedVar+"=1", outsideVar+"="+string(encoded))
	done, err := clients.StdinPipe()
	must(t, err)
	said, err := clients.StdoutPipe()
	must(t, err)
	clients.Stderr = clients.Stdout
	must(t, startInNamespace(clients))
	ip(t, fmt.Sprint("link set outside netns ", clients.Process.Pid))
	fmt.Fprintln(done)
	for lines := bufio.NewScanner(said); lines.Scan(); {
		if lines.Text() != faultLine {
			t.Log(lines.Text())
			continue
		}
		faults[0]()
		faults = faults[1:]
		fmt.Fprintln(done)
	}
	if err := clients.Wait(); err != nil || len(faults) > 0 {
		t.Fatalf("the clients ended with %d faults to go: %v", len(faults), err)
	}
	must(t, proxy.Stop(bounded(t)))
}

func reach(t *testing.T, addr string) error {
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func workFromOutside(t *testing.T) {
	var plan outside
	must(t, json.Unmarshal([]byte(os.Getenv(outsideVar)), &plan))
	inside := bufio.NewScanner(os.Stdin)
	inside.Scan()
	ip(t, "addr add "+clientHost+"/30 dev outside")
	ip(t, "link set outside up")

	must(t, reach(t, plan.Target.Kafka))
	for _, addr := range plan.Hidden {
		_, port, err := net.SplitHostPort(addr)
		must(t, err)
		for _, way := range []string{addr, net.JoinHostPort(proxyHost, port)} {
			if reach(t, way) == nil {
				t.Fatalf("the cluster's port %s can be reached at %s", addr, way)
			}
		}
	}

	tenant := proxied.Enrol(t, plan.Target)
	checkKcat := startKcat(t, tenant)
	faults := make([]func(), plan.Faults)
	for i := range faults {
		faults[i] = func() {
			fmt.Println(faultLine)
			inside.Scan()
		}
	}
	tenant.Survive(500, faults...)
	checkKcat()
}

// startKcat has librdkafka produce until check is called, which reads it all back in a group.
func startKcat(t *testing.T, tenant *proxied.Tenant) (check func()) {
	tenant.CreateTopic("lines")
	args := []string{
		"-b", tenant.Kafka, "-q", "-E", "-K:", "-X", "security.protocol=sasl_ssl", "-X", "ssl.ca.location=" + tenant.CAFile,
		"-X", "sasl.mechanism=PLAIN", "-X", "sasl.username=" + proxied.User, "-X", "sasl.password=" + proxied.Password,
	}
	producer := harness.Command(bounded(t), "kcat", append(args, "-P", "-t", "lines", "-X", "enable.idempotence=true")...)
	var complaints, sent strings.Builder
	producer.Stderr = &complaints
	input, err := producer.StdinPipe()
	must(t, err)
	must(t, producer.Start())
	stop := make(chan struct{})
	var feeding sync.WaitGroup
	feeding.Go(func() {
		defer input.Close()
		for n, tick := 0, time.Tick(2*time.Millisecond); ; n++ {
			select {
			case <-stop:
				return
			case <-t.Context().Done():
				return
			case <-tick:
				fmt.Fprintf(io.MultiWriter(&sent, input), "key%d:line %d\n", n, n)
			}
		}
	})
	return func() {
		close(stop)
		feeding.Wait()
		if err := producer.Wait(); err != nil {
			t.Fatalf("kcat: %v\n%s", err, &complaints)
		}
		reader := harness.Command(bounded(t), "kcat", append(args, "-G", "readers", "-e", "-X", "auto.offset.reset=earliest", "lines")...)
		expectLines(t, output(t, reader, ""), sent.String())
	}
}

// kafkaSeeds is where the clients' scenarios start: at the gateways or, with COMPAT_PROXY set, at a proxy.
func kafkaSeeds(t *testing.T, c *harness.Cluster) []string {
	if os.Getenv("COMPAT_PROXY") == "" {
		return c.KafkaAddrs()
	}
	return []string{harness.RunProxy(t, c, "127.0.0.1").KafkaAddr}
}
