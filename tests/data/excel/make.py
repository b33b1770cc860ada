"""Writes the workbooks beside this file: one set of sheets, by three independent libraries."""

from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import openpyxl
import xlwt
from odf import opendocument, style, table, text
from openpyxl.utils.datetime import CALENDAR_MAC_1904

HERE = Path(__file__).parent
HIDDEN = "old"
ERROR = "#DIV/0!"
SHEETS: dict[str, list[list[Any]]] = {
    HIDDEN: [["stale"], [1]],
    "parcels": [
        ["Parcels by day"],
        [],
        [None, "day", "zip", "kg"],
        [None, date(2024, 1, 31), "02139", 1.5],
        [None, date(2024, 2, 1), "94127", 2],
    ],
    "kinds": [
        ["at", "clock", "span", "paid", "count", "code", "ratio", "remark"],
        [
            datetime(2024, 1, 31, 14, 13, 9),
            time(14, 13),
            timedelta(hours=36),
            True,
            7,
            "10",
            ERROR,
            'é, "a"\n\\n',
        ],
        [date(1999, 12, 31), time(0, 0, 1), timedelta(minutes=1), False, -(2**40), "20", 0.1 + 0.7, None],
    ],
}


def write_xlsx(name: str, is_1904: bool) -> None:
    book = openpyxl.Workbook()
    book.remove(book.active)
    if is_1904:
        book.epoch = CALENDAR_MAC_1904
    for title, rows in SHEETS.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book[HIDDEN].sheet_state = "hidden"
    book.active = 1
    book.save(HERE / name)


def write_xls(name: str, is_1904: bool) -> None:
    book = xlwt.Workbook()
    book.dates_1904 = is_1904
    formats = {datetime: "yyyy-mm-dd hh:mm", date: "d-mmm-yy", time: "hh:mm", timedelta: "[h]:mm"}
    for title, rows in SHEETS.items():
        sheet = book.add_sheet(title)
        sheet.visibility = int(title == HIDDEN)
        for r, row in enumerate(rows):
            for c, value in enumerate(row):
                look = xlwt.easyxf(num_format_str=formats.get(type(value), "General"))
                if value == ERROR:
                    sheet.row(r).set_cell_error(c, value)
                else:
                    sheet.write(r, c, value / timedelta(1) if isinstance(value, timedelta) else value, look)
    book.save(HERE / name)


def ods_cell(value: Any) -> Any:
    if value is None:
        return table.TableCell()
    if isinstance(value, bool):
        return table.TableCell(valuetype="boolean", booleanvalue=str(value).lower())
    if isinstance(value, date):
        return table.TableCell(valuetype="date", datevalue=value.isoformat())
    if isinstance(value, time):
        return table.TableCell(valuetype="time", timevalue=f"PT{value:%HH%MM%SS}")
    if isinstance(value, timedelta):
        return table.TableCell(valuetype="time", timevalue=f"PT{value // timedelta(minutes=1)}M")
    if not isinstance(value, str):
        return table.TableCell(valuetype="float", value=value)
    cell = table.TableCell(valuetype="string")
    if value == ERROR:
        cell.setAttrNS(
            "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0", "value-type", "error"
        )
    for line in value.split("\n"):
        cell.addElement(text.P(text=line))
    return cell


def write_ods(name: str) -> None:
    book = opendocument.OpenDocumentSpreadsheet()
    hidden = style.Style(name="hidden", family="table")
    hidden.addElement(style.TableProperties(display="false"))
    book.automaticstyles.addElement(hidden)
    for title, rows in SHEETS.items():
        sheet = table.Table(name=title, **({"stylename": hidden} if title == HIDDEN else {}))
        for row in rows:
            line = table.TableRow()
            for value in row:
                line.addElement(ods_cell(value))
            sheet.addElement(line)
        book.spreadsheet.addElement(sheet)
    book.save(HERE / name)


write_xlsx("book.xlsx", is_1904=False)
write_xlsx("book-1904.xlsx", is_1904=True)
write_xls("book.xls", is_1904=False)
write_xls("book-1904.xls", is_1904=True)
write_ods("book.ods")
