from email.message import EmailMessage

import pytest

from tokenloom_documents import DocumentError, NeedsOcrError, limits, read_document

HEAD = "From: Zoë <zoe@example.com>\nSubject: Café"


def mail(body="Hello", **options):
    message = EmailMessage()
    message["Subject"], message["From"], message["X-Other"] = "Café", "Zoë <zoe@example.com>", "unseen"
    message.set_content(body, **options)
    return message


def read(message):
    return read_document(bytes(message), name="a.EML")


def test_headers_and_body():
    assert read(mail("Grüße", charset="iso-8859-1", cte="quoted-printable")).text == f"{HEAD}\n\nGrüße"
    raw = "From: Zoë <zoe@example.com>\r\nSubject: Café\r\n\r\nGrüße\r\nZ".encode()
    assert read_document(raw, name="a.eml").text == f"{HEAD}\n\nGrüße\nZ"


def test_one_of_the_alternatives():
    message = mail("Tea 3.50")
    message.add_alternative("<table><tr><td>Tea<td>3.50</table>", subtype="html")
    assert read(message).text == f"{HEAD}\n\nTea\t3.50"


def test_attachments(pdf, box_of):
    message = mail()
    invoice = pdf(lambda canvas: canvas.drawString(50, 700, "96.00"))
    message.add_attachment(invoice, "application", "octet-stream", filename="bill")
    message.add_attachment(b"{\\rtf1 x}", "application", "rtf", filename="b.rtf")
    message.add_attachment("é", charset="iso-8859-1", filename="c.txt")
    message.add_attachment(b"\x30\x82\0", "application", "pkcs7-signature", filename="d.p7s")
    message.add_attachment(mail("Inner"))
    document = read(message)
    assert document.text.split("\n\n")[2:] == [
        *("Attachment: bill", "96.00", "Attachment: b.rtf (not read: RTF)", "Attachment: c.txt", "é"),
        "Attachment: d.p7s (not read: not text or a known picture)",
        *("Attachment: a forwarded mail", HEAD, "Inner"),
    ]
    assert box_of(document, "96.00").left == 50


def test_an_unreadable_document_is_an_error(pdf):
    message = mail()
    message.add_attachment(pdf(lambda canvas: None, encrypt="secret"), "application", "pdf", filename="b.pdf")
    with pytest.raises(DocumentError, match=r"^a\.EML: b\.pdf: the PDF is encrypted"):
        read(message)


def test_pictures_without_ocr(receipt, saved, without_ocr):
    message = mail("<p>Hello", subtype="html")
    for name, picture in [("logo.png", receipt.resize((99, 99))), ("banner.png", receipt)]:
        message.add_related(saved(picture, "PNG"), "image", "png", disposition="inline", filename=name)
    assert read(message).text.split("\n\n")[1:] == [
        "Hello",
        "Attachment: logo.png (not read: a small picture)",
        "Attachment: banner.png (not read: it needs OCR)",
    ]
    message.add_attachment(saved(receipt, "PNG"), "image", "png", filename="scan.png")
    with pytest.raises(NeedsOcrError, match=r"^a\.EML: scan\.png: page 1"):
        read(message)


@pytest.mark.parametrize("as_file", [False, True])
def test_nesting_is_limited(as_file):
    message = mail()
    for _ in range(limits.MAX_MAIL_DEPTH + 1):
        inner, message = message, mail()
        content = (bytes(inner), "application", "octet-stream") if as_file else (inner,)
        message.add_attachment(*content, filename="inner.eml")
    with pytest.raises(DocumentError, match="mails inside one another"):
        read(message)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\nx\n" * 1000, "500 parts"),
        (b"To: " + b"a@example.com, " * 10_000 + b"\n\nx", "characters in a header"),
        (b"Content-Type: application/pkcs7-mime\n\nx", "encrypted"),
        (b"Content-Type: text/plain; charset=utf-8\n\n\xe9", "not utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, cause):
    with pytest.raises(DocumentError, match=rf"^a\.eml: .*{cause}"):
        read_document(data, name="a.eml")
