package lan_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"example.com/hubless/internal/lan"
	"example.com/hubless/internal/lan/lantest"
)

// roleVariable makes the test binary act as one of the programs in roles.
const roleVariable = "LAN_TEST_ROLE"

var roles = map[string]func() error{
	"send":    sendProbes,
	"receive": countProbes,
	"enter":   enterAndObey,
}

func TestMain(m *testing.M) {
	name := os.Getenv(roleVariable)
	if name == "outside" {
		os.Exit(m.Run())
	}
	role, ok := roles[name]
	if !ok {
		lantest.Main(m)
	}
	if err := role(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const probes = 100

var group = &net.UDPAddr{IP: net.IPv4(239, 192, 0, 1), Port: 9000}

// sendProbes multicasts the probes, and then end marks, of which one gets through.
func sendProbes() error {
	conn, err := net.DialUDP("udp4", nil, group)
	for i := 0; i < probes+50 && err == nil; i++ {
		_, err = conn.Write([]byte(strconv.Itoa(i)))
	}
	return err
}

// countProbes prints how many probes came, and from where.
func countProbes() error {
	conn, err := net.ListenMulticastUDP("udp4", nil, group)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	buffer := make([]byte, 16)
	for count := 0; ; count++ {
		n, from, err := conn.ReadFromUDP(buffer)
		if err != nil {
			return err
		}
		if i, _ := strconv.Atoi(string(buffer[:n])); i >= probes {
			fmt.Println(count, from.IP)
			return nil
		}
	}
}

// startRole starts cmd in a role, and returns its output once it says "ready".
func startRole(t *testing.T, cmd *exec.Cmd, role string) *bufio.Reader {
	t.Helper()
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.Stderr = os.Stderr
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	output := bufio.NewReader(pipe)
	if line, err := output.ReadString('\n'); line != "ready\n" {
		t.Fatalf("%s said %q, %v", role, line, err)
	}
	return output
}

// probe multicasts from host 1, and returns how many probes each receiver got.
func probe(t *testing.T, network *lan.LAN, receivers ...int) []int {
	t.Helper()
	var outputs []io.Reader
	for _, host := range receivers {
		cmd := network.Command(t.Context(), host, os.Args[0])
		outputs = append(outputs, startRole(t, cmd, "receive"))
		t.Cleanup(func() { _ = cmd.Wait() })
	}
	output(t, network, 1, "env", roleVariable+"=send", "GORACE=atexit_sleep_ms=0", os.Args[0])
	counts := make([]int, len(outputs))
	for i := range outputs {
		var from string
		_, err := fmt.Fscan(outputs[i], &counts[i], &from)
		must(t, err)
		if from != network.Addr(1).String() {
			t.Errorf("probes came from %s, want %s", from, network.Addr(1))
		}
	}
	return counts
}

func output(t *testing.T, network *lan.LAN, host int, name string, args ...string) string {
	t.Helper()
	text, err := network.Command(t.Context(), host, name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", name, err, text)
	}
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMulticastReachesEveryHostOfItsOwnLAN(t *testing.T) {
	for _, name := range []string{"first", "second", "third"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, got := range probe(t, lantest.New(t, lan.Options{Hosts: 3}), 2, 3) {
				if got != probes {
					t.Errorf("a host got %d probes, want %d", got, probes)
				}
			}
		})
	}
}

func TestLossDropsItsShare(t *testing.T) {
	// The bounds are seven standard deviations from the mean of 60.
	if got := probe(t, lantest.New(t, lan.Options{Hosts: 2, LossPercent: 40}), 2)[0]; got < 25 || got > 95 {
		t.Errorf("%d of %d probes survived 40%% loss", got, probes)
	}
}

func TestOptionsShapeTheLink(t *testing.T) {
	tests := []struct {
		options       lan.Options
		command, want string
	}{
		{lan.Options{Hosts: 1, Rate: "100mbit"}, "tc qdisc show dev eth0", "rate 100Mbit"},
		{lan.Options{Hosts: 1}, "ethtool -k eth0", "tx-udp-segmentation: on"},
		{lan.Options{Hosts: 1, NoOffload: true}, "ethtool -k eth0", "tx-udp-segmentation: off"},
		{lan.Options{Hosts: 1, LossPercent: 0.5}, "ethtool -k eth0", "tx-udp-segmentation: off"},
		{lan.Options{Hosts: 1, LossPercent: 0.5}, "nft list ruleset", "mod 100000 <= 499 drop"},
		{lan.Options{Hosts: 1, LossPercent: 100}, "nft list ruleset", "mod 100000 <= 99999 drop"},
	}
	for _, test := range tests {
		words := strings.Fields(test.command)
		if got := output(t, lantest.New(t, test.options), 1, words[0], words[1:]...); !strings.Contains(got, test.want) {
			t.Errorf("%+v: %s lacks %q:\n%s", test.options, test.command, test.want, got)
		}
	}
}

func TestBadOptionsAreNoReasonToSkip(t *testing.T) {
	for _, options := range []lan.Options{
		{}, {Hosts: 251}, {Hosts: 1, Rate: "fast"}, {Hosts: 1, LossPercent: -1}, {Hosts: 1, LossPercent: 101},
	} {
		if _, err := lan.New(options); err == nil || errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("New(%+v) = %v, want a plain error", options, err)
		}
	}
}

func TestCommandRefusesWhatIsNotThere(t *testing.T) {
	network := lantest.New(t, lan.Options{Hosts: 1})
	if err := network.Command(t.Context(), 2, "true").Run(); err == nil {
		t.Error("a command ran on a host that does not exist")
	}
	if err := network.Command(t.Context(), 1, "no-such-program").Run(); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("a missing program gave %v", err)
	}
}
