//! A `ktrial serve` process for one test, and its control API.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use ureq::http::Request;

pub(crate) fn ktrial() -> Command {
    Command::new(env!("CARGO_BIN_EXE_ktrial"))
}

pub(crate) struct Server {
    pub(crate) process: Child,
    pub(crate) bootstrap: String,
    pub(crate) control_url: String,
}

impl Server {
    /// Serves on free ports.
    pub(crate) fn start(flags: &[&str]) -> Self {
        Self::launch(ktrial(), flags)
    }

    /// Serves after a shell command such as `ulimit` has prepared the process.
    #[cfg(unix)]
    pub(crate) fn start_after(prelude: &str, flags: &[&str]) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"{prelude}; exec "$0" "$@""#), env!("CARGO_BIN_EXE_ktrial")]);
        Self::launch(shell, flags)
    }

    fn launch(mut command: Command, flags: &[&str]) -> Self {
        command.args(["serve", "--port", "0", "--stop-on-eof"]).args(flags);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut line = || lines.next().expect("the server did not start").unwrap();
        Self { bootstrap: line(), control_url: line(), process }
    }

    /// Sends a request such as `POST /faults`, and gives the answer's status and JSON.
    pub(crate) fn send(&self, route: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
        let (method, path) = route.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.control_url));
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
        let mut response = config.new_agent().run(request.body(body).unwrap()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        (response.status().as_u16(), serde_json::from_str(&text).expect(&text))
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: Value) -> Value {
        self.succeed(&format!("POST {path}"), &body.to_string())
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.succeed(&format!("GET {path}"), "")
    }

    #[track_caller]
    fn succeed(&self, route: &str, body: &str) -> Value {
        let (status, answer) = self.send(route, &[], body);
        assert_eq!(status, 200, "{route}: {answer}");
        answer
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
