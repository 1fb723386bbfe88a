//! Tests of the client against a server on loopback that gives scripted answers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use crate::retry::asked_pause;
use crate::{
    Client, Error, HeaderMap, Method, Proxies, Request, Response, Retries, Settings, StatusCode, Url,
};

/// Answers one request with each of `answers` (a status and headers), and returns the requests as text.
fn serve(answers: &[&str]) -> (Url, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let answers: Vec<String> = answers.iter().map(ToString::to_string).collect();
    let answer = move |answer: String| {
        let mut reader = BufReader::new(listener.accept().unwrap().0);
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") && reader.read_line(&mut request).unwrap() > 0 {}
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
        write!(reader.get_mut(), "HTTP/1.1 {answer}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").ok();
        request
    };
    (url, thread::spawn(move || answers.into_iter().map(answer).collect()))
}

fn client(proxy: Option<String>) -> Client {
    let proxies = Proxies { http: proxy, https: None, bypass: String::new() };
    let retries = Retries { count: 2, ..Retries::NONE };
    Client::new(Settings { proxies, retries, ..Settings::default() }).unwrap()
}

#[test]
fn a_redirected_write_keeps_its_method_body_and_login() {
    let (url, requests) = serve(&["308 Moved\r\nlocation: /new", "200 OK"]);
    let request = Request::new(Method::DELETE, url).basic("a", "b").body(b"lock".as_slice());
    assert_eq!(client(None).send(&request).unwrap().url.path(), "/new");
    let second = requests.join().unwrap().remove(1);
    assert!(second.starts_with("DELETE /new ") && second.ends_with("lock"), "{second}");
    assert!(second.contains("authorization: Basic YTpi"), "{second}");
}

#[test]
fn a_write_is_not_turned_into_a_read() {
    let (url, _) = serve(&["302 Found\r\nlocation: /login"]);
    let request = Request::new(Method::POST, url).body(b"state".as_slice());
    assert_eq!(client(None).send(&request).unwrap().status, StatusCode::FOUND);
}

#[test]
fn only_an_answer_that_may_pass_is_tried_again() {
    let (url, requests) = serve(&["503 Busy", "429 Slow", "403 No"]);
    assert_eq!(client(None).send(&Request::get(url)).unwrap().status, StatusCode::FORBIDDEN);
    assert_eq!(requests.join().unwrap().len(), 3);
    let (url, _) = serve(&["403 No"]);
    assert_eq!(client(None).send(&Request::get(url)).unwrap().status, StatusCode::FORBIDDEN);
}

#[test]
fn retry_after_is_read_as_seconds_or_a_date_and_has_a_limit() {
    let asked = |text: &str| {
        let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, text.parse().unwrap())]);
        let url = "http://localhost".parse().unwrap();
        asked_pause(&Response { status: StatusCode::OK, headers, url, body: () }).map(|pause| pause.as_secs())
    };
    assert_eq!([asked("6"), asked("86400"), asked("soon")], [Some(6), Some(300), None]);
    let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(200));
    assert!(asked(&later).is_some_and(|seconds| (100..=200).contains(&seconds)));
}

#[test]
fn plain_http_is_handed_to_the_proxy_with_both_logins() {
    let (mut proxy, requests) = serve(&["200 OK"]);
    proxy.set_username("a").and_then(|()| proxy.set_password(Some("b"))).unwrap();
    let request = Request::new(Method::PUT, "http://c:d%40@states.test/x?y=1".parse().unwrap());
    client(Some(proxy.into())).send(&request.body(b"state".as_slice())).unwrap();
    let seen = requests.join().unwrap().remove(0);
    assert!(
        seen.starts_with("PUT http://states.test/x?y=1 HTTP/1.1\r\n") && seen.ends_with("state"),
        "{seen}"
    );
    assert!(
        seen.contains("\nproxy-authorization: Basic YTpi\r")
            && seen.contains("\nauthorization: Basic YzpkQA==\r")
    );
}

#[test]
fn a_request_that_is_no_longer_wanted_arrives_without_its_end() {
    let (url, requests) = serve(&["200 OK"]);
    let request = Request::new(Method::POST, url).body(b"{\"serial\":1}\n".as_slice());
    assert!(matches!(client(None).send_while(&request, &|| false), Err(Error::Withdrawn)));
    assert!(requests.join().unwrap()[0].ends_with("{\"serial\":1"));
}
