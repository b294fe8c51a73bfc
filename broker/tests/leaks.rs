//! This test has a process to itself, since it counts that process's threads and descriptors.
#![cfg(test)]
#![cfg(target_os = "linux")]

use std::net::TcpStream;

fn count(kind: &str) -> usize {
    std::fs::read_dir(format!("/proc/self/{kind}")).unwrap().count()
}

#[test]
fn a_thousand_clusters_leave_no_thread_or_descriptor() {
    // Tokio may open a pipe of its own, once, with the first runtime.
    drop(ktrial::Cluster::builder().start().unwrap());
    let (threads, descriptors) = (count("task"), count("fd"));

    for _ in 0..1000 {
        let cluster = ktrial::Cluster::builder().brokers(2).topic("orders", 1).start().unwrap();
        let addresses = cluster.bootstrap_servers();
        let _client = TcpStream::connect(addresses.split(',').next().unwrap()).unwrap();
        let _open = cluster.write_open("orders", [("a", "b")]).unwrap();
        drop(cluster);
    }

    assert_eq!(count("fd"), descriptors);
    // A thread that has been joined may be listed for a moment longer.
    assert!(count("task") <= threads + 1);
}
