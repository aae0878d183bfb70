package lan_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"example.com/hubless/internal/lan"
	"example.com/hubless/internal/lan/lantest"
)

// enterAndObey enters the namespaces, leaves a process behind that holds its
// standard output, and exits with the status that it reads.
func enterAndObey() error {
	if err := lan.Enter(); err != nil {
		return err
	}
	straggler := exec.Command("sleep", "3600")
	straggler.Stdout = os.Stdout
	if err := straggler.Start(); err != nil {
		return err
	}
	fmt.Println("ready")
	var status int
	if _, err := fmt.Scan(&status); err != nil {
		return err
	}
	syscall.Exit(status)
	return nil
}

func TestOnlyLoopbackIsUp(t *testing.T) {
	lantest.New(t, lan.Options{Hosts: 1})
	interfaces, err := net.Interfaces()
	must(t, err)
	for _, i := range interfaces {
		if up := i.Flags&net.FlagUp != 0; up != (i.Name == "lo") {
			t.Errorf("interface %s has flags %v", i.Name, i.Flags)
		}
	}
}
