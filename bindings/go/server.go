package ktrial

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

const stopTimeout = 10 * time.Second

// The API is on loopback, where no proxy can help. An idle connection would look like a leak to a
// test that counts goroutines.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// A process is a ktrial command. It ends when its input closes, and so with this process, even if
// that is killed.
type process struct {
	*exec.Cmd
	input  io.Closer
	output io.Reader
	log    bytes.Buffer
}

func startProcess(subcommand string, arguments, env []string) (*process, error) {
	binary := cmp.Or(os.Getenv("KTRIAL_BIN"), "ktrial")
	p := &process{Cmd: exec.Command(binary, subcommand, "--stop-on-eof")}
	p.Args = append(p.Args, arguments...)
	p.Env = append(os.Environ(), env...)
	p.Stderr = &p.log
	var inputErr, outputErr error
	p.input, inputErr = p.StdinPipe()
	p.output, outputErr = p.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := p.Start(); err != nil {
		const advice = "put a ktrial that was built for %s/%s on the PATH, or set KTRIAL_BIN to its path"
		return nil, fmt.Errorf("%w; "+advice, err, runtime.GOOS, runtime.GOARCH)
	}
	return p, nil
}

// failure says why a process that has ended did not do its job.
func (p *process) failure() error {
	reason := strings.TrimPrefix(strings.TrimSpace(p.log.String()), "error: ")
	return errors.New(cmp.Or(reason, p.ProcessState.String()))
}

// A server is a ktrial serve process, and its control API.
type server struct {
	process                      *process
	bootstrapServers, controlURL string
}

func startServer(flags []string) (*server, error) {
	process, err := startProcess("serve", append([]string{"--port=0"}, flags...), nil)
	if err != nil {
		return nil, err
	}
	s := &server{process: process}
	if _, err := fmt.Fscan(bufio.NewReader(process.output), &s.bootstrapServers, &s.controlURL); err != nil {
		s.stop()
		return nil, process.failure()
	}
	return s, nil
}

// stop returns what the server has logged.
func (s *server) stop() string {
	_ = s.process.input.Close()
	overdue := time.AfterFunc(stopTimeout, func() { _ = s.process.Process.Kill() })
	defer overdue.Stop()
	_ = s.process.Wait()
	return s.process.log.String()
}

func (s *server) call(method, path string, body, answer any) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, s.controlURL+path, &encoded)
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return fmt.Errorf("the cluster has stopped: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		problem := struct{ Error string }{response.Status}
		_ = json.NewDecoder(response.Body).Decode(&problem)
		return errors.New(problem.Error)
	}
	if answer == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

func route(parts ...any) string {
	var path strings.Builder
	for _, part := range parts {
		path.WriteString("/" + url.PathEscape(fmt.Sprint(part)))
	}
	return path.String()
}
