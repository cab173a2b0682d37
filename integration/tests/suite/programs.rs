//! How the sandbox gets its programs. The release hosts and conda are mocks here.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::Result;
use headroom_integration::{Programs, ReleaseHosts, Scratch};

const PROGRAM: &str = "#!/bin/sh\necho genuine\n";

/// Serves `files(path)` on loopback for the rest of the test run, as all three release hosts.
fn programs_served_by(cache: &Scratch, files: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Result<Programs> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let body = files(head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default());
            let _ = write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(&body);
        }
    });
    let hosts = ReleaseHosts { kubernetes: url.clone(), etcd: url.clone(), helm: url };
    Ok(Programs { search_path: Vec::new(), cache: cache.path().into(), hosts })
}

fn sha256(content: &[u8]) -> String {
    hex::encode(openssl::sha::sha256(content))
}

fn output_of(program: &Path) -> Result<String> {
    // Through sh: executing a file that another test's fork still holds open for writing would fail.
    assert_eq!(fs::metadata(program)?.permissions().mode() & 0o111, 0o111);
    Ok(String::from_utf8(Command::new("sh").arg(program).output()?.stdout)?)
}

#[test]
fn a_download_with_the_published_sum_is_installed() -> Result<()> {
    let cache = Scratch::new()?;
    let programs = programs_served_by(&cache, |path| match path.rsplit('/').next() {
        Some("kube-apiserver") => PROGRAM.into(),
        Some("kube-apiserver.sha256") => sha256(PROGRAM.as_bytes()).into(),
        _ => Vec::new(),
    })?;
    assert_eq!(output_of(&programs.find("kube-apiserver")?)?, "genuine\n");
    Ok(())
}

#[test]
fn a_download_with_another_sum_is_refused_and_not_kept() -> Result<()> {
    let cache = Scratch::new()?;
    let programs = programs_served_by(&cache, |path| match path.ends_with(".sha256") {
        true => sha256(PROGRAM.as_bytes()).into(),
        false => b"#!/bin/sh\necho altered\n".into(),
    })?;
    let error = format!("{:#}", programs.find("kubectl").unwrap_err());
    assert!(error.contains("SHA-256") && error.contains("KUBEBUILDER_ASSETS"), "{error}");
    assert!(!cache.path().join("releases/kubectl").exists());
    Ok(())
}

#[test]
fn a_tarball_is_checked_against_its_own_line_of_the_sums_and_unpacked() -> Result<()> {
    let (cache, source) = (Scratch::new()?, Scratch::new()?);
    let folders = ["linux-amd64", "linux-arm64"];
    for folder in folders {
        fs::create_dir(source.path().join(folder))?;
        source.write(&format!("{folder}/helm"), PROGRAM)?;
    }
    let tarball = Command::new("tar").arg("-cz").args(folders).current_dir(source.path()).output()?.stdout;
    let programs = programs_served_by(&cache, move |path| match path.strip_suffix(".sha256sum") {
        Some(file) => format!("{}  other.zip\n{}  {}\n", sha256(b""), sha256(&tarball), &file[1..]).into(),
        None => tarball.clone(),
    })?;
    assert_eq!(output_of(&programs.find("helm")?)?, "genuine\n");
    Ok(())
}

#[test]
fn the_search_path_comes_first_and_conda_second() -> Result<()> {
    let (cache, assets) = (Scratch::new()?, Scratch::new()?);
    let mut programs = programs_served_by(&cache, |_| Vec::new())?;
    programs.search_path.push(assets.path().into());
    let own_etcd = assets.write("etcd", PROGRAM)?;
    let installer = r#"#!/bin/sh
        arguments="$*"
        while [ "$1" != --prefix ]; do shift; done
        mkdir -p "$2/bin" && echo "$arguments" > "$2/bin/kubectl" && touch "$2/bin/etcd""#;
    // Copied by another process, so that this one never has the executable open for writing.
    let conda = assets.path().join("conda");
    assert!(Command::new("cp").arg(assets.write("installer", installer)?).arg(&conda).status()?.success());
    fs::set_permissions(conda, Permissions::from_mode(0o755))?;

    let arguments = fs::read_to_string(programs.find("kubectl")?)?;
    assert!(
        arguments.contains("--channel conda-forge") && arguments.contains("kubernetes-client"),
        "{arguments}"
    );
    assert_eq!(programs.find("etcd")?, own_etcd);
    Ok(())
}
