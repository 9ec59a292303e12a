package callsign

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"strings"
)

// StableName builds a name that is the same after a restart, from the application,
// the operating system's user and the host, such as "Blotter-mia-desk7". Use it for
// a program that must find its durables and its outbox again.
func StableName(application string) (string, error) {
	account, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("build a stable name: %w", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("build a stable name: %w", err)
	}
	return stableName(application, account.Username, host), nil
}

// stableName leaves out a Windows domain and a DNS domain. The latter can change
// with the network that a laptop is on.
func stableName(application, account, host string) string {
	account = account[strings.LastIndex(account, `\`)+1:]
	if net.ParseIP(host) == nil {
		host, _, _ = strings.Cut(host, ".")
	}
	return application + "-" + account + "-" + host
}

// WorkerName builds a name for one of many stateless workers, from the application
// and the host's address, such as "Pricer-10.0.4.17". Two workers on one host need
// different instances, such as a slot number, which gives "Pricer-10.0.4.17-2".
// Otherwise instance may be empty.
func WorkerName(application, instance string) (string, error) {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return "", fmt.Errorf("build a worker's name: %w", err)
	}
	return workerName(application, instance, addresses), nil
}

// workerName takes the first address that other hosts can reach, preferring IPv4.
func workerName(application, instance string, addresses []net.Addr) string {
	best := net.IPv4(127, 0, 0, 1)
	for _, address := range addresses {
		network, ok := address.(*net.IPNet)
		if ok && network.IP.IsGlobalUnicast() && (best.IsLoopback() || best.To4() == nil && network.IP.To4() != nil) {
			best = network.IP
		}
	}
	name := application + "-" + best.String()
	if instance != "" {
		name += "-" + instance
	}
	return name
}
