import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator.hadoop.failures import FailureCause, classify_failure
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.redaction import (
    MASK,
    MAX_SUMMARY_LENGTH,
    get_headline,
    redact_secrets,
    summarize_diagnostics,
)

SECRET = "hunter2"
TEXTS_WITH_A_SECRET = [
    "password: hunter2",
    "PASSWORD = 'two words hunter2'",
    "the password is hunter2",
    '{"token" : "hunter2"}',
    '{\\"apiKey\\":\\"hunter2\\"}',
    "{'client_secret' => 'hunter2'}",
    "<password>hunter2</password>",
    "('db.password', 'hunter2')",
    "Authorization: Bearer hunter2",
    "Authorization: Basic hunter2",
    "sent bearer hunter2",
    "X-Api-Key: hunter2",
    "API key: hunter2",
    "Cookie: session=hunter2",
    "load --api-key hunter2",
    "load --key hunter2",
    "keytool -storepass hunter2",
    "curl -u ann:hunter2 url",
    "mysql -uann -phunter2",
    "https://account/blob?sv=1&sig=hunter2",
    "https://bucket/a?X-Amz-Signature=hunter2",
    "url=jdbc:db;user=ann;PWD=hunter2",
    "url%3Fpassword%3Dhunter2",
    "PGPASSWORD=hunter2 psql",
    "-Djavax.net.ssl.keyStorePassword=hunter2",
    "fs.azure.account.key.account.blob.core.windows.net=hunter2",
    "CREATE USER ann IDENTIFIED BY 'hunter2'",
    "jdbc:oracle:thin:scott/hunter2@db",
    "s3a://id:ab/hunter2@bucket",
    "-----BEGIN RSA PRIVATE KEY-----\nhunter2",
]
TEXTS_WITHOUT_A_SECRET = [
    "-Djavax.net.ssl.keyStoreType=JKS -Djavax.net.ssl.keyStore=/etc/a.jks",
    "-Djdk.tls.ephemeralDHKeySize=2048 -Djava.security.auth.login.config=/etc/jaas.conf",
    "-Djavax.security.auth.useSubjectCredsOnly=false -Dkeytab=/etc/a.keytab",
    "sqoop --password-file /user/ann/a",
    "hdfs://nn:8020/user/ann@REALM/out",
    "SELECT * FROM a JOIN b ON a.key = b.key(Stage-1)",
    "password reset report, by key: daily",
    "signal=9 bypass=cache tokenizer=standard",
]
HIVE_ERROR = """\
Error: java.lang.RuntimeException: org.apache.hadoop.hive.ql.metadata.HiveException: \
Hive Runtime Error while processing row {"name":"Ann Smith","card":4111111111111111,"note":"a
Smith Street 12"}
\tat org.apache.hadoop.hive.ql.exec.mr.ExecMapper.map(ExecMapper.java:169)
Caused by: java.lang.NumberFormatException: For input string: "4111111111111111"
"""
FRAGMENTS = [
    *"\n\t :.-()=\"'{/",
    *("Error", "at ", "a.B.c(B.java:1)", "java.io.IOException", "failed", "on host: ", "node:8041"),
    *("Exit code is 137", "Java heap space", "password", "5 GB", "job_1_0001", "xq", "9", MASK),
]
DIAGNOSTICS = st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join)


@pytest.mark.parametrize("text", TEXTS_WITH_A_SECRET)
def test_secret_is_removed_from_names_and_diagnostics(text):
    redacted = redact_secrets(text)
    assert SECRET not in redacted + summarize_diagnostics(f"Error: {text}")
    assert redact_secrets(redacted) == redacted


@pytest.mark.parametrize("text", TEXTS_WITHOUT_A_SECRET)
def test_text_without_a_secret_is_unchanged(text):
    assert redact_secrets(text) == text


def test_summary_has_the_exceptions_and_frames_of_a_hive_error_but_not_its_row():
    assert summarize_diagnostics(HIVE_ERROR).splitlines() == [
        "Error: java.lang.RuntimeException: org.apache.hadoop.hive.ql.metadata.HiveException: "
        "Hive Runtime Error while processing row <hidden>",
        "\tat org.apache.hadoop.hive.ql.exec.mr.ExecMapper.map(ExecMapper.java:169)",
        "Caused by: java.lang.NumberFormatException: For input string: <hidden>",
    ]


@pytest.mark.parametrize(
    "diagnostics",
    [
        "Container [pid=12,containerID=container_e01_1700000000000_0001_01_000002] is running "
        "4096B beyond the 'PHYSICAL' memory limit. Current usage: 1.1 GB of 1 GB physical memory "
        "used; 2.7 GB of 2.1 GB virtual memory used. Killing container.",
        "[2024-01-02 07:47:46.494]Container killed on request. Exit code is 143",
        "java.net.ConnectException: Call From worker7/10.0.0.7 to namenode:8020 failed",
        "Error: Java heap space\n\tat org.apache.hadoop.mapred.MapTask$MapOutputBuffer.init",
        "Error: Shuffle$ShuffleError: error in shuffle in fetcher#3",
        "java.lang.ClassNotFoundException: Class com.example.Mapper not found",
    ],
)
def test_sizes_exit_codes_hosts_and_class_names_are_kept(diagnostics):
    assert summarize_diagnostics(diagnostics) == diagnostics


@pytest.mark.parametrize(
    ("diagnostics", "headline"),
    [
        (
            "\nError: com.example.QuotaException: tenant 42\nmore",
            "Error: com.example.QuotaException: <hidden>",
        ),
        (
            "Error: java.io.IOException: Permission denied: /ann/a",
            "Error: java.io.IOException: Permission denied: <hidden>",
        ),
        (
            "Error: Error in configuring object\nCaused by: a.WrapperException\n"
            "Caused by: java.io.IOException: Cannot run program tokenize.py",
            "Error: Error in configuring object. "
            "Caused by: java.io.IOException: Cannot run program <hidden>",
        ),
        ("KeyError: 'ann@example.com'", "KeyError: <hidden>"),
        ("ann@example.com", MASK),
        ("", ""),
    ],
)
def test_unrecognized_failure_has_a_safe_headline(diagnostics, headline):
    assert get_headline(diagnostics) == headline


def test_cause_in_the_middle_of_long_diagnostics_is_kept():
    lines = [f"Task failed task_1700000000000_0001_m_{index:06}" for index in range(500)]
    lines[250] = "Error: Java heap space"
    summary = summarize_diagnostics("\n".join(lines))
    assert len(summary) <= MAX_SUMMARY_LENGTH
    assert classify_failure(summary) == FailureCause.HEAP


@given(DIAGNOSTICS | st.text())
def test_summary_and_redaction_are_idempotent(text):
    summary = summarize_diagnostics(text)
    assert summarize_diagnostics(summary) == summary
    assert redact_secrets(redact_secrets(text)) == redact_secrets(text)


@given(DIAGNOSTICS, st.from_regex(r"zq[a-z0-9]{6}|77[0-9]{14}", fullmatch=True), DIAGNOSTICS)
def test_unknown_word_or_number_is_not_in_the_summary(before, value, after):
    assert value not in summarize_diagnostics(f"{before} = {value} {after}")


def test_context_of_tune_is_what_the_released_version_computed():
    conf = {
        "mapreduce.map.java.opts": "-Xmx1g -Djavax.net.ssl.keyStoreType=JKS",
        keys.MAP_OUTPUT_COLLECTOR: "com.example.Collector",
    }
    assert keys.filter_allowed_keys(conf) == conf
    assert keys.filter_context_keys(conf) == {
        "mapreduce.map.java.opts": "-Xmx1g -Djavax.net.ssl.keyStoreType=<hidden>"
    }
    assert zlib.crc32(" ".join(sorted(keys.CONTEXT_KEYS)).encode()) == 0x691895AD


@pytest.mark.parametrize("script", ["load.py --api-key {}", "set token = {};"])
def test_code_digest_does_not_depend_on_a_secret(script):
    confs = [{"hive.query.string": script.format(secret)} for secret in ("first", "second")]
    assert keys.filter_allowed_keys(confs[0]) == keys.filter_allowed_keys(confs[1])


@pytest.mark.parametrize(
    "text",
    [
        "password\xa0=\xa0hunter2",
        "load --password\xa0hunter2",
        "<name>db.password</name> <value>hunter2</value>",
    ],
)
def test_secret_after_a_no_break_space_or_in_a_property_is_hidden(text):
    assert "hunter2" not in redact_secrets(text)
